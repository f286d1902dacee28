# `make fuzz`, and the replay of its inputs in `make test`. docs/fuzzing.md describes both.

.PHONY: fuzz

FUZZ_TARGETS ?= config http nfs rpc disk
FUZZ_SECONDS ?= 60

# gcc and clang-tidy see to warnings.
FUZZ_CC := clang-19 -w -O1 $(CODE) -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined \
	-fno-sanitize-recover=all -fno-sanitize-coverage=stack-depth \
	-fsanitize-coverage-ignorelist=tests/fuzz/unguided.txt
FUZZ_ENGINE = $(shell clang-19 -print-file-name=libclang_rt.fuzzer_no_main-x86_64.a) -lstdc++
FUZZ_SOURCES := $(filter-out %/main.c %_test.c,$(call find,tests/fuzz,*.c))
FUZZ_PROGRAMS := $(FUZZ_TARGETS:%=build/fuzz/%)
FUZZ_REPLAY := build/sanitize/tests/fuzz/replay_test

# Calls of these go to a function of the same name with __wrap_ before it, in this folder.
FUZZ_WRAPPED := hash_crc32c crc32_gzip_refl tls_peer shard_start shard_stop transaction_put
FUZZ_LINK := $(FUZZ_WRAPPED:%=-Xlinker --wrap=%)

$(eval $(call variant,FUZZ,build/fuzz))

build/fuzz/libfuzz.a: $(call objects,build/fuzz,$(FUZZ_SOURCES))
	$(call show,AR) rm -f $@ && ar rcs --thin $@ $^

$(FUZZ_PROGRAMS): build/fuzz/%: build/fuzz/objects/tests/fuzz/main.c.o build/fuzz/libfuzz.a \
	build/fuzz/libtest.a build/fuzz/libweft.a $(FUZZ_LINKED)
	$(call show,LINK) $(FUZZ_CC) $(LINK) $(FUZZ_LINK) -o $@ $< \
		-Wl,--defsym=fuzz_target=fuzz_$*,-z,start-stop-gc \
		-Wl,--start-group $(filter %.a,$^) $(LIBRARIES) -Wl,--end-group $(FUZZ_ENGINE)

$(FUZZ_REPLAY): $(call objects,build/sanitize,tests/fuzz/replay_test.c $(FUZZ_SOURCES)) \
	build/sanitize/libtest.a build/sanitize/libweft.a $(SANITIZE_LINKED)
	$(call show,LINK) $(SANITIZE_CC) $(LINK) $(FUZZ_LINK) -o $@ $(filter %.o,$^) \
		-Wl,--start-group $(filter %.a,$^) $(LIBRARIES) -Wl,--end-group

SANITIZE_TESTS += $(FUZZ_REPLAY)
test-programs: $(FUZZ_REPLAY)

fuzz:
	@$(INSTALL_PACKAGES) fuzz
	@$(MAKE) $(FUZZ_PROGRAMS)
	@$(PYTHON) tests/fuzz/run.py --seconds $(FUZZ_SECONDS) $(FUZZ_TARGETS)
