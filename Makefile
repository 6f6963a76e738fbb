# `make` builds build/sbx. See the README for the other targets.
BUILD ?= build
LUA ?= lua5.4
CFLAGS ?= -O2 -g
STRIP_LUA ?= strip

# Expanded late, so that `make setup demo` finds what `setup` has just installed.
LUA_PACKAGE = $(shell pkg-config --exists lua5.4 && echo lua5.4 || echo lua)
COMPILE_FLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra -Werror -Iengine -Iinclude -I$(BUILD)/generated \
	$(shell pkg-config --cflags $(LUA_PACKAGE) mount libcap)
HARDENING = -fstack-protector-strong -fPIC -fvisibility=hidden
# Shared libraries add a fifth to every start. `make setup` builds the one archive that is missing.
STATIC_LIBMOUNT ?= $(wildcard build/libmount/libmount.a)
LIBRARIES = $(if $(STATIC_LIBMOUNT),-static-pie -L$(dir $(STATIC_LIBMOUNT)),-pie) \
	-l$(LUA_PACKAGE) -lcap -lmount $(if $(STATIC_LIBMOUNT),-lblkid) -lm

SOURCES := $(filter-out engine/tools/%,$(wildcard engine/*/*.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/generated/embedded.o
MODULES := $(sort $(shell find lua/sbx recipes -name '*.lua'))
HELPERS := $(patsubst tests/support/%.c,$(BUILD)/helpers/%,$(wildcard tests/support/*.c))

.DELETE_ON_ERROR:
.PHONY: all setup demo helpers sanitized test test-vm test-sanitized test-agents test-brokers
.PHONY: fuzz bench lint print-cflags clean

all: $(BUILD)/sbx $(BUILD)/sbx.so

# A static link warns of each use of dlopen in the libraries, though sbx reaches none of them.
$(BUILD)/sbx: $(BUILD)/engine/main.o $(OBJECTS) $(STATIC_LIBMOUNT)
	$(CC) $(CFLAGS) -Wl,-z,relro,-z,now,--gc-sections $(LDFLAGS) -o $@ $(filter %.o,$^) \
		$(LIBRARIES) 2>$@.log || { cat $@.log >&2; false; }

include make/library.mk

# With `setup` among the goals, nothing is built before it is done, even under -j.
AFTER_SETUP := $(filter setup,$(MAKECMDGOALS))

$(BUILD)/%.o: %.c | $(BUILD)/generated/filters.h
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/generated/embedded.o: $(BUILD)/generated/embedded.c
	$(CC) $(COMPILE_FLAGS) $(HARDENING) -c -o $@ $<

$(BUILD)/generated/embedded.c: engine/tools/embed.lua $(MODULES) $(dir $(MODULES)) | $(AFTER_SETUP)
	@mkdir -p $(@D)
	@echo "embed Lua > $@"
	@$(LUA) $< $(STRIP_LUA) $(MODULES) argparse dkjson > $@

$(BUILD)/generated/filters.h: engine/tools/filters.c | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -o $(@D)/filters $< -lseccomp
	$(@D)/filters > $@

$(BUILD)/helpers/%: tests/support/%.c | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -O2 -o $@ $<

helpers: $(HELPERS)

sanitized: | $(AFTER_SETUP)
	$(MAKE) $(BUILD)/sanitized/sbx BUILD=$(BUILD)/sanitized STRIP_LUA=keep STATIC_LIBMOUNT= \
		CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all'

setup:
	scripts/setup build $(if $(filter test% bench,$(MAKECMDGOALS)),test) \
		$(if $(filter test-vm,$(MAKECMDGOALS)),vm) $(if $(filter lint,$(MAKECMDGOALS)),lint) \
		$(if $(filter test-brokers,$(MAKECMDGOALS)),brokers) $(filter fuzz,$(MAKECMDGOALS))

demo: all
	@scripts/demo $(BUILD)/sbx

test: all helpers
	tests/run $(BUILD)/sbx $(SPECS)

test-vm: all helpers
	tests/run --vm $(BUILD)/sbx $(SPECS)

test-sanitized: all sanitized helpers
	tests/run $(BUILD)/sanitized/sbx $(SPECS)

test-agents: all helpers
	tests/agents/install
	tests/run $(BUILD)/sbx tests/agents/real.lua $(SPECS)

# Brokers refuse a kubectl or aws that a sandbox could write, as it can in /var/tmp.
test-brokers: all helpers
	SBX_TEST_PARENT=/var/cache tests/run $(BUILD)/sbx --pattern=_check tests/brokers

fuzz: all
	tests/fuzz/run $(BUILD) $(FUZZ_SECONDS)

bench: all helpers
	tests/run --bench $(BUILD)/sbx $(BENCH)

lint: $(BUILD)/generated/filters.h
	scripts/lint

print-cflags: $(BUILD)/generated/filters.h
	@echo $(COMPILE_FLAGS)

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/engine/*.d $(BUILD)/engine/*/*.d)
