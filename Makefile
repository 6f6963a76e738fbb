# `make` builds build/sbx. See the README for the other targets.
BUILD ?= build
LUA ?= lua5.4
CFLAGS ?= -O2 -g
STRIP_LUA ?= strip
WERROR ?= -Werror
STRIP ?= strip
OBJCOPY ?= objcopy
NM ?= nm
CC_FOR_BUILD ?= $(CC)
# The command's name, and the architecture of a cross build. Only the command line sets these: WSL
# has a NAME in the environment.
NAME = sbx
CROSS =

ifneq ($(shell echo '$(NAME)' | grep -Ex '[a-z0-9][a-z0-9.+-]+' | grep -Evx 'poof|isolate'),$(or $(NAME),?))
$(error NAME must be lower-case letters, digits and dashes, and neither poof nor isolate)
endif

.DEFAULT_GOAL := all
# With `setup` among the goals, nothing is built before it is done, even under -j.
AFTER_SETUP := $(filter setup,$(MAKECMDGOALS))

# Expanded late, so that `make setup demo` finds what `setup` has just installed.
LUA_PACKAGE = $(shell pkg-config --exists lua5.4 && echo lua5.4 || echo lua)
DEPENDENCY_FLAGS = $(patsubst -I%,-isystem%,$(shell pkg-config --cflags $(LUA_PACKAGE) mount libcap))
COMPILE_FLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra $(WERROR) -Iengine -Iinclude \
	-I$(BUILD)/generated $(DEPENDENCY_FLAGS)
HARDENING = -fstack-protector-strong -fPIC -fvisibility=hidden
# Shared libraries add a fifth to every start. `make setup` builds the one archive that is missing.
STATIC_LIBMOUNT ?= $(wildcard build/libmount/libmount.a)

ifdef CROSS
include make/cross.mk
endif

SOURCES := $(filter-out engine/tools/%,$(wildcard engine/*/*.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/generated/embedded.o
MODULES := $(sort $(shell find lua/sbx recipes -name '*.lua'))
HELPERS := $(patsubst tests/support/%.c,$(BUILD)/helpers/%,$(wildcard tests/support/*.c))

.DELETE_ON_ERROR:
.PHONY: all setup demo helpers sanitized test test-vm test-sanitized test-agents test-brokers
.PHONY: test-editor test-suites test-packages test-arm64 fuzz bench lint print-cflags clean FORCE

all: $(BUILD)/sbx $(BUILD)/sbx.so

SLIM := $(BUILD)/packaging/slim.o
# Packed relocations are smaller and quicker to apply, but a glibc before 2.36 would ignore them.
STATIC_FLAGS = -static-pie $(shell $(NM) $(SLIM) | sed -n 's/.* __wrap_/-Wl,--wrap=/p') \
	$(shell echo DT_RELR | $(CC) -E -P -include elf.h - | tail -n 1 | \
		sed -n 's/^[0-9]*$$/-Wl,-z,pack-relative-relocs/p')

# $(call link_program,ARCHIVE) links statically if it is given libmount's archive. Such a link warns
# of each use of dlopen in the libraries, though sbx reaches none of them.
link_program = $(CC) $(CFLAGS) -Wl,-z,relro,-z,now,--gc-sections $(LDFLAGS) -o $@ $(filter %.o,$^) \
	$(if $1,$(STATIC_FLAGS) -L$(dir $1),-pie) -l$(LUA_PACKAGE) -lcap -lmount $(if $1,-lblkid) -lm \
	2>$@.log || { cat $@.log >&2; false; }

$(BUILD)/sbx: $(BUILD)/engine/main.o $(OBJECTS) $(if $(STATIC_LIBMOUNT),$(SLIM) $(STATIC_LIBMOUNT))
	$(call link_program,$(STATIC_LIBMOUNT))

include make/library.mk make/install.mk make/packages.mk

$(BUILD)/%.o: %.c | $(BUILD)/generated/filters.h
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/generated/embedded.o: $(BUILD)/generated/embedded.c | $(SYSROOT)
	$(CC) $(COMPILE_FLAGS) $(HARDENING) -c -o $@ $<

# This file changes only when the name does.
$(BUILD)/generated/name: FORCE
	@mkdir -p $(@D)
	@echo $(NAME) | cmp -s - $@ || echo $(NAME) >$@

$(BUILD)/generated/embedded.c: engine/tools/embed.lua packaging/rename.lua $(BUILD)/generated/name \
		$(MODULES) $(dir $(MODULES)) | $(AFTER_SETUP)
	@echo "embed Lua > $@"
	@$(LUA) $< $(STRIP_LUA) $(NAME) $(MODULES) argparse dkjson > $@

$(BUILD)/generated/filters.h: engine/tools/filters.c | $(AFTER_SETUP) $(SYSROOT)
	@mkdir -p $(@D)
	$(CC_FOR_BUILD) $(COMPILE_FLAGS) -o $(@D)/filters $< -lseccomp
	$(@D)/filters $(SECCOMP_ARCH) > $@

$(BUILD)/helpers/%: tests/support/%.c | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -O2 -o $@ $<

helpers: $(HELPERS)

sanitized: | $(AFTER_SETUP)
	$(MAKE) $(BUILD)/sanitized/sbx BUILD=$(BUILD)/sanitized STRIP_LUA=keep STATIC_LIBMOUNT= \
		CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all'

# $(call group,GOALS,GROUP) is GROUP if make was given one of GOALS.
group = $(if $(filter $1,$(MAKECMDGOALS)),$2)

setup:
	scripts/setup build $(call group,test% bench,test) $(call group,test-vm,vm) \
		$(call group,lint,lint) $(call group,fuzz,fuzz) $(call group,test-brokers,brokers) \
		$(call group,test-editor,editor) $(call group,test-packages,packages) \
		$(call group,test-suites,suites) $(call group,test-arm64,cross arm64) $(if $(CROSS),cross)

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

test-editor: all helpers
	tests/run $(BUILD)/sbx --pattern=_check tests/editor $(SPECS)

test-suites: all helpers
	tests/run $(BUILD)/sbx --pattern=_check tests/suites $(SPECS)

test-packages: all helpers deb
	tests/run $(BUILD)/sbx --pattern=_check tests/packages $(SPECS)

test-arm64: all
	$(MAKE) CROSS=arm64 deb
	tests/arm64/run build/arm64

fuzz: all helpers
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
