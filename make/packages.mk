# The static program, the .deb and the rockspec.
ARCHITECTURE = $(or $(CROSS),$(shell dpkg --print-architecture))
MAINTAINER = The sbx maintainers <maintainers@example.invalid>
SOURCE = git+file://$(CURDIR)
LIBMOUNT := $(or $(STATIC_LIBMOUNT),build/libmount/libmount.a)

.PHONY: static deb rockspec print-version

print-version:
	@echo $(VERSION)

static: $(BUILD)/sbx-static

$(LIBMOUNT): | $(AFTER_SETUP)
	scripts/static-libmount $(@D) $(TRIPLET)

$(BUILD)/sbx-static: private STATIC_FLAGS += -Wl,--no-eh-frame-hdr,-T,packaging/no-unwinding.ld
$(BUILD)/sbx-static: $(BUILD)/engine/main.o $(OBJECTS) $(SLIM) $(LIBMOUNT) packaging/no-unwinding.ld
	$(call link_program,$(LIBMOUNT))
	$(STRIP) $@

deb: all static
	rm -rf $(BUILD)/deb
	@$(MAKE) --no-print-directory install DESTDIR=$(abspath $(BUILD))/deb PREFIX=/usr \
		PROGRAM=$(BUILD)/sbx-static LIBDIR=/usr/lib/$(shell $(CC) -print-multiarch) \
		ZSH_DIR=/usr/share/zsh/vendor-completions
	@$(call settings,NAME VERSION ARCHITECTURE MAINTAINER STRIP) packaging/debian/build \
		$(BUILD)/deb $(BUILD)/$(NAME)_$(VERSION)_$(ARCHITECTURE).deb

rockspec:
	@mkdir -p $(BUILD)
	@$(call settings,NAME VERSION SOURCE) $(LUA) packaging/rockspec.lua \
		<packaging/sbx-scm-1.rockspec >$(BUILD)/sbx-$(VERSION)-1.rockspec
	@echo $(BUILD)/sbx-$(VERSION)-1.rockspec
