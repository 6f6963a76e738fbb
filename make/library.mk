# The Lua module and libsbx. Each has the program inside, to run as its launcher.
OBJCOPY ?= objcopy
STRIP ?= strip
CLIENT_OBJECTS := $(filter $(BUILD)/engine/client/%,$(OBJECTS)) $(BUILD)/engine/image.o
SHARED = -shared -Wl,-z,relro,-z,now,--gc-sections

all: $(BUILD)/libsbx.so $(BUILD)/libsbx.a

$(BUILD)/generated/sbx.image: $(BUILD)/sbx
	$(STRIP) -o $@ $<

$(BUILD)/engine/image.o: $(BUILD)/generated/sbx.image
$(BUILD)/engine/image.o: private HARDENING += -Wa,-I$(BUILD)/generated

$(BUILD)/sbx.so: $(BUILD)/engine/module.o $(BUILD)/engine/image.o $(OBJECTS)
	$(CC) $(CFLAGS) $(SHARED) $(LDFLAGS) -o $@ $^ -lcap -lmount

# One object in which only the API is global, so that no other name can clash with the host's.
$(BUILD)/libsbx.o: $(CLIENT_OBJECTS) $(patsubst %,$(BUILD)/engine/%.o,\
		base/buffer base/error base/fd base/message sandbox/channel sandbox/door sandbox/wire)
	$(LD) -r --gc-sections --gc-keep-exported -o $@ $^
	$(OBJCOPY) --localize-hidden $@

$(BUILD)/libsbx.a: $(BUILD)/libsbx.o
	$(AR) rcs $@ $<

$(BUILD)/libsbx.so: $(BUILD)/libsbx.o
	$(CC) $(CFLAGS) $(SHARED) -Wl,-soname,libsbx.so.0 $(LDFLAGS) -o $@ $< -pthread
	ln -sf libsbx.so $@.0
