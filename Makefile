# docs/building.md describes the targets.

JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
MAKEFLAGS += -j$(JOBS) --no-builtin-rules --no-print-directory
export JOBS

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all boot-files install clean run rack test test-long test-programs format lint FORCE
.PHONY: bench-healing fixture

DEPS := build/deps
PYTHON := /usr/bin/python3 -B
INSTALL_PACKAGES := images/deps/install-packages.sh

# $(call find,FOLDERS,PATTERN) lists files at any depth, in a fixed order.
find = $(sort $(if $(wildcard $1),$(shell find $(wildcard $1) -type f -name '$2' ! -name '.*')))

# $(call remember,NAME,TEXT) names a file that changes when TEXT does. Depending on it rebuilds a
# target when a flag changes or a source file goes away.
remember = build/inputs/$1$(shell mkdir -p build/inputs; \
	echo '$2' | cmp -s - build/inputs/$1 || echo '$2' >build/inputs/$1)

# Commands show as one short line each, or in full with V=1.
show = $(if $V,,@printf '  %-6s %s\n' $1 $(or $2,$@);) mkdir -p $(@D);

# ---- Sources

FOLDERS := boot admin images fs ec cluster nvme net config kernel_glue base
PRODUCT_SOURCES := $(filter-out boot/main.c,$(call find,$(FOLDERS),*.[cS]))
TEST_SOURCES := $(call find,tests/unit tests/sim,*_test.c)
SUPPORT_SOURCES := $(filter-out %_test.c tests/sim/main.c,$(call find,tests/support tests/sim,*.c))

LWIP := build/lwip
LWIP_PATCHES := $(call find,images/deps/patches/lwip,*.patch)
LWIP_SOURCES := $(if $(wildcard net/lwip/port/lwipopts.h),$(sort $(wildcard \
	$(LWIP)/src/core/*.c $(LWIP)/src/core/ipv4/*.c $(LWIP)/src/netif/ethernet.c)))

# ---- Flags

PREPROCESS := -std=gnu11 -D_GNU_SOURCE -I. -isystem $(DEPS)/include \
	-isystem $(LWIP)/src/include -Inet/lwip/port
WARNINGS := -Werror -Wall -Wextra -Wshadow -Wmissing-prototypes -Wstrict-prototypes -Wvla \
	-Wformat=2 -Wundef -Wwrite-strings -Wno-unused-parameter
CODE := -g -march=x86-64-v2 -pthread -fno-omit-frame-pointer -fstack-protector-strong \
	-fstack-clash-protection -ffunction-sections -fdata-sections -ffile-prefix-map=$(CURDIR)=.
LIBRARIES := $(patsubst %,$(DEPS)/lib/lib%.a,raft mbedtls mbedx509 mbedcrypto crypto isal nvme \
	uring inih yyjson llhttp utf8proc) -lm
# musl gives a thread 128 KiB of stack, unless the program asks for more.
LINK := -Wl,--gc-sections,--build-id,-z,noexecstack,-z,stack-size=1048576

# The product's variant, and the one for finding faults. The sanitizers need glibc.
PLAIN_CC := $(DEPS)/bin/musl-gcc -O2 $(CODE) -ffile-prefix-map=$(realpath $(DEPS))=deps
PLAIN_ALLOCATOR := $(DEPS)/lib/mimalloc.o
SANITIZE_CC := gcc -O1 $(CODE) -fsanitize=address,undefined -fno-sanitize-recover=all

# ---- Dependencies

# The stamps are empty makefiles. Make brings those up to date before anything else, and starts
# again if they change, so no rule ever sees half-built dependencies.
ifneq ($(filter-out clean format,$(or $(MAKECMDGOALS),all)),)
include $(DEPS)/stamp $(LWIP)/stamp
endif

$(DEPS)/stamp: FORCE
	@$(INSTALL_PACKAGES) build
	@images/deps/build.sh $(DEPS)

$(DEPS)/state/lwip.key: $(DEPS)/stamp ;

$(LWIP)/stamp: $(DEPS)/state/lwip.key $(LWIP_PATCHES) $(call remember,patches,$(LWIP_PATCHES))
	$(call show,PATCH,$(LWIP)) rm -rf $(LWIP)/* && cp -r $(DEPS)/src/lwip/src $(LWIP)/
	@for patch in $(LWIP_PATCHES); do \
		patch --quiet --forward --batch -d $(LWIP) -p1 <$$patch || \
			{ echo "$$patch does not apply"; exit 1; }; \
	done
	@touch $@

# The kernel and boot loaders. Only images need them, so `make` alone does not fetch them.
boot-files:
	@$(INSTALL_PACKAGES) boot
	@images/deps/build.sh $(DEPS)/boot images/deps/boot.lock

# ---- Programs

# $(call objects,FOLDER,SOURCES)
objects = $(patsubst %,$1/objects/%.o,$2)

# $(call variant,NAME,FOLDER) defines how to build every program in FOLDER with NAME_CC. All but a
# program's main file comes from archives, so it links only what it uses.
define variant
$1_FLAGS := $(call remember,$1-flags,$($1_CC) $(PREPROCESS) $(WARNINGS))
$1_LINKED := $(DEPS)/stamp $(call remember,$1-link,$(LINK) $(LIBRARIES))
$1_TESTS := $(TEST_SOURCES:%.c=$2/%)

$2/objects/%.o: % $$($1_FLAGS)
	$$(call show,CC,$$<) $($1_CC) $(PREPROCESS) $$(WARNINGS) -MD -MP -c -o $$@ $$<

# lwIP is not written to our warnings.
$(call objects,$2,$(LWIP_SOURCES)): WARNINGS := -Werror -Wall -Wno-address

$2/libweft.a: $(call objects,$2,$(PRODUCT_SOURCES) $(LWIP_SOURCES)) \
	$(call remember,product,$(PRODUCT_SOURCES) $(LWIP_SOURCES))
$2/libtest.a: $(call objects,$2,$(SUPPORT_SOURCES)) $(call remember,support,$(SUPPORT_SOURCES))
$2/libweft.a $2/libtest.a:
	$$(call show,AR) rm -f $$@ && ar rcs --thin $$@ $$(filter %.o,$$^)

$2/weft: $2/objects/boot/main.c.o $2/libweft.a
$2/weft-sim: $2/objects/tests/sim/main.c.o $2/libtest.a $2/libweft.a
$$($1_TESTS): $2/%: $2/objects/%.c.o $2/libtest.a $2/libweft.a
$2/weft-load: $(call objects,$2,$(call find,tests/bench/load,*.c)) $2/libweft.a
$2/weft $2/weft-sim $2/weft-load $$($1_TESTS): $$($1_LINKED)
	$$(call show,LINK) $($1_CC) $(LINK) -o $$@ $($1_ALLOCATOR) $$(filter %.o,$$^) \
		-Wl,--start-group $$(filter %.a,$$^) $(LIBRARIES) -Wl,--end-group

-include $(call find,$2/objects,*.d)
endef

$(eval $(call variant,PLAIN,build))
$(eval $(call variant,SANITIZE,build/sanitize))

WEFT := $(if $(wildcard boot/main.c),build/weft)
SIMULATOR := $(if $(wildcard tests/sim/main.c),build/weft-sim)

all: $(or $(WEFT),build/libweft.a)

install: build/weft boot-files
	install -D -m 755 build/weft "$(DESTDIR)$(PREFIX)/bin/weft"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/weft/licences" $(DEPS)/licences/* \
		$(DEPS)/boot/licences/*
	rm -rf "$(DESTDIR)$(PREFIX)/lib/weft/boot"
	install -d "$(DESTDIR)$(PREFIX)/lib/weft"
	cp -r $(DEPS)/boot/lib "$(DESTDIR)$(PREFIX)/lib/weft/boot"

# Keeps the dependencies, which are slow to build, and the local cluster, which holds data.
clean:
	rm -rf $(filter-out $(DEPS) build/local,$(wildcard build/*))

# ---- Running and testing

run: build/weft
	@$(INSTALL_PACKAGES) run
	@admin/local/first-run.sh build/weft build/local

rack: build/weft boot-files
	@$(INSTALL_PACKAGES) rack
	$(PYTHON) tests/rack/rack.py

test-programs: $(WEFT) $(SIMULATOR) $(PLAIN_TESTS) $(SANITIZE_TESTS)

test: test-programs boot-files
	@$(INSTALL_PACKAGES) test run rack
	@$(PYTHON) tests/support/run_tests.py --jobs $(JOBS) $(PLAIN_TESTS) $(SANITIZE_TESTS)

test-long: $(WEFT) $(SIMULATOR) build/weft-load boot-files
	@$(INSTALL_PACKAGES) test run rack
	@$(PYTHON) tests/support/run_tests.py --long $(SIMULATOR:%=--simulator %)

bench-healing: build/weft build/weft-load
	@$(INSTALL_PACKAGES) test
	@PYTHONPATH=tests/system $(PYTHON) -u tests/bench/healing.py build/weft

FORMAT ?= 1
fixture: build/weft
	@$(INSTALL_PACKAGES) test
	@PYTHONPATH=tests/system $(PYTHON) tests/fixtures/make_cluster.py build/weft \
		tests/fixtures/format-$(FORMAT).tar.xz

include tests/lint/lint.mk
include tests/fuzz/fuzz.mk
