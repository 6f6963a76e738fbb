# The Lua module and libsbx.
$(BUILD)/sbx.so: $(BUILD)/engine/module.o $(OBJECTS)
	$(CC) $(CFLAGS) -shared -Wl,-z,relro,-z,now $(LDFLAGS) -o $@ $^ -lcap -lmount
