# `make lint` and `make format`. The Makefile includes this file.

.PHONY: lint-packages lint-format lint-tidy lint-layers lint-shell lint-python lint-symbols

# One version, which Debian 12 and 13 both have: others format and warn differently.
CLANG_FORMAT := clang-format-19
CLANG_TIDY := clang-tidy-19

C_FILES = $(call find,$(FOLDERS) tests,*.[ch])
SHELL_FILES = .ci/run $(call find,$(FOLDERS) tests,*.sh)
PYTHON_FILES = $(call find,$(FOLDERS) tests,*.py)
TYPED_FILES = $(foreach file,$(PYTHON_FILES), \
	$(if $(filter test_%.py conftest.py,$(notdir $(file))),,$(file)))

lint: lint-format lint-layers lint-shell lint-python lint-symbols lint-tidy

lint-packages:
	@$(INSTALL_PACKAGES) lint

format: lint-packages
	@$(CLANG_FORMAT) -i $(C_FILES)

lint-format: lint-packages
	@$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

lint-layers: lint-packages
	@$(PYTHON) tests/lint/layers.py .

lint-symbols: build/objects/boot/main.c.o build/libweft.a
	@tests/lint/symbols.sh $^

lint-shell: lint-packages
	@shellcheck $(SHELL_FILES)

lint-python: lint-packages
	@$(PYTHON) -m flake8 $(PYTHON_FILES)
	@$(PYTHON) -m mypy $(TYPED_FILES)

lint-tidy: $(patsubst %,build/tidy/%.ok,$(filter %.c,$(C_FILES)))

# A header is checked with the files that include it. `make build/tidy/FILE.c.ok` checks one file.
build/tidy/%.ok: % .clang-tidy $(PLAIN_FLAGS) | lint-packages
	$(call show,TIDY,$<) $(PLAIN_CC) $(PREPROCESS) -M -MP -MT $@ -MF build/tidy/$*.d $<
	@$(CLANG_TIDY) --quiet $< -- $(PREPROCESS) -march=x86-64-v2 -nostdlibinc \
		-isystem $(DEPS)/musl/include -fno-caret-diagnostics
	@touch $@

-include $(call find,build/tidy,*.d)
