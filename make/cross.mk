# `make CROSS=arm64` builds for that Debian architecture in build/arm64. The target's libraries are
# unpacked there too, so the system needs only the cross compiler.
TRIPLET_arm64 := aarch64-linux-gnu
TRIPLET_amd64 := x86_64-linux-gnu
# Lua's bytecode is the same on these, as both are little-endian with 64-bit numbers.
TRIPLET := $(or $(TRIPLET_$(CROSS)),$(error CROSS must be arm64 or amd64, not '$(CROSS)'))

BUILD := build/$(CROSS)
SYSROOT := $(BUILD)/sysroot
STATIC_LIBMOUNT := $(BUILD)/libmount/libmount.a
SECCOMP_ARCH := $(firstword $(subst -, ,$(TRIPLET)))

CC = $(TRIPLET)-gcc --sysroot=$(SYSROOT) -L$(SYSROOT)/usr/lib/$(TRIPLET)
CC_FOR_BUILD = cc
AR = $(TRIPLET)-ar
LD = $(TRIPLET)-ld
NM = $(TRIPLET)-nm
OBJCOPY = $(TRIPLET)-objcopy
STRIP = $(TRIPLET)-strip
LUA_PACKAGE = lua5.4
DEPENDENCY_FLAGS = $(addprefix -I$(SYSROOT)/usr/include/,lua5.4 libmount)

$(SYSROOT): | $(AFTER_SETUP)
	scripts/fetch-packages --arch $(CROSS) $@ liblua5.4-dev liblua5.4-0 libcap-dev libcap2 \
		libmount-dev libmount1
