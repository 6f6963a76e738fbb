# `make install` and `make uninstall`. docs/install.md describes the variables.
PREFIX ?= /usr/local
BINDIR = $(PREFIX)/bin
LIBDIR = $(PREFIX)/lib
INCLUDEDIR = $(PREFIX)/include
DATADIR = $(PREFIX)/share
MANDIR = $(DATADIR)/man
DOCDIR = $(DATADIR)/doc/$(NAME)
LUA_CMOD_DIR = $(LIBDIR)/lua/5.4
LUAJIT_DIR = $(DATADIR)/lua/5.1
ZSH_DIR = $(DATADIR)/zsh/site-functions
LINKS =
PROGRAM = $(BUILD)/sbx

VERSION := $(shell sed -n 's/.*version = "\([0-9.]*\)".*/\1/p' lua/sbx/init.lua)
MANUAL = $(BUILD)/man
# The pages are made by running the module, so a cross build takes this machine's.
NATIVE_MODULE := $(if $(CROSS),build,$(BUILD))/sbx.so

# $(call settings,A B) is A='...' B='...', for a command's environment.
settings = $(foreach name,$1,$(name)='$(subst ','\'',$($(name)))')
INSTALL_SETTINGS = $(call settings,NAME VERSION LINKS BUILD PROGRAM MANUAL DESTDIR PREFIX BINDIR \
	LIBDIR INCLUDEDIR DATADIR MANDIR DOCDIR LUA_CMOD_DIR LUAJIT_DIR ZSH_DIR)

.PHONY: man install uninstall

all: man
man: $(MANUAL)/man1/$(NAME).1

$(MANUAL)/man1/$(NAME).1: $(wildcard packaging/*.lua docs/*.md) docs $(NATIVE_MODULE)
	@rm -rf $(MANUAL) && mkdir -p $(MANUAL)/man1 $(MANUAL)/man7
	HOME=/nonexistent XDG_CONFIG_HOME= LUA_PATH_5_4='./?.lua' LUA_CPATH_5_4=$(dir $(NATIVE_MODULE))?.so \
		$(LUA) packaging/manual.lua $(NAME) $(MANUAL) $(filter-out %/development.md,$(wildcard docs/*.md))

ifdef CROSS
$(NATIVE_MODULE): FORCE
	@$(MAKE) --no-print-directory CROSS= $@
endif

install: all $(PROGRAM)
	@$(INSTALL_SETTINGS) scripts/install

uninstall:
	@$(INSTALL_SETTINGS) scripts/install --remove
