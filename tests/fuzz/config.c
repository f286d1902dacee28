// The config file, and the single values that the command line takes too.
#include "base/memory.h"
#include "config/capacity.h"
#include "config/values.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/test.h"

// What `weft config check` goes on to work out.
static void use_config(const struct config *config)
{
    uint64_t *domain_bytes = memory_zeroed(config->domain_count, sizeof *domain_bytes);

    for (size_t i = 0; i < config->node_count; i++) {
        const struct config_node *node = &config->nodes[i];
        CHECK(config_node_named(config, node->name) == node);
        CHECK(config_subnet_contains(config->network.subnet, node->address));
        CHECK(node->serial == NULL || config_node_with_serial(config, node->serial) == node);
        domain_bytes[node->domain] += config->cluster.drives_per_node * config->cluster.drive_bytes;
    }
    struct config_capacity capacity =
        config_capacity(config->cluster.stripe, domain_bytes, config->domain_count);
    CHECK(capacity.usable_bytes <= capacity.raw_bytes);
    config_size_text(capacity.usable_bytes);
    free(domain_bytes);
}

static void run_file(struct wire_reader input)
{
    struct slice text = fuzz_take_rest(&input);
    struct config *config = NULL;
    struct error error = {0};

    if (config_parse("fuzz.conf", (const char *)text.data, text.size, &config, &error) == 0) {
        use_config(config);
        config_free(config);
    } else {
        CHECK_CONTAINS(error.message, "fuzz.conf");
    }
    slice_release(&text);
}

static void seed_file(void)
{
    static const char hosted[] =
        "\xef\xbb\xbf[cluster]\r\nname=a\nstripe=2+2\nchunk_size=4M\nfailure_timeout=1.5 s\n"
        "threads=2\nmemory=1 GiB\n[network]\nsubnet=127.0.0.0/255.0.0.0\nrpc_port=7000\n"
        "[boot]\nmodules=ice, bnxt_en\nfirmware=intel/ice.pkg\n"
        "[node a]\naddress=127.0.0.1\ndrives=a.img, \"b c.img\"\ndomain=left\n"
        "[node b]\naddress=127.0.0.2\nmac=02-00-00-00-00-01, 0200.0000.0002\n"
        "[node c]\naddress=127.0.0.3\nserial=S3\n[node d]\naddress=127.0.0.4\nserial=S4\n"
        "[node e]\naddress=127.0.0.5\nserial=S5 ; a comment\n"
        "[export home]\npath=/a/b\nclients=10.0.0.0/8,\n  10.1.1.1\nread_only=yes\nsquash=all\n";
    struct config *example = NULL;
    struct error error;

    CHECK_EQ(config_load("config/examples/rack.conf", &example, &error), 0);
    fuzz_emit(example->text, example->text_size);
    fuzz_emit(hosted, strlen(hosted));
    config_free(example);
}

// What has been read must read the same once it has been printed.
static void check_addresses(const char *text)
{
    struct config_mac mac[2];
    struct config_subnet subnet[2];
    uint32_t address[2];
    struct error error;

    if (config_parse_mac(text, &mac[0], &error) == 0) {
        CHECK_EQ(config_parse_mac(config_mac_text(&mac[0]).text, &mac[1], &error), 0);
        CHECK_BYTES(&mac[0], &mac[1], sizeof mac[0]);
    }
    if (config_parse_subnet(text, &subnet[0], &error) == 0) {
        CHECK_EQ(config_parse_subnet(config_subnet_text(subnet[0]).text, &subnet[1], &error), 0);
        CHECK_BYTES(&subnet[0], &subnet[1], sizeof subnet[0]);
    }
    if (config_parse_address(text, &address[0], &error) == 0) {
        CHECK_EQ(config_parse_address(config_address_text(address[0]).text, &address[1], &error),
                 0);
        CHECK_EQ(address[0], address[1]);
    }
}

static void run_value(struct wire_reader input)
{
    char *text = memory_zeroed(input.remaining + 1, 1);
    char name[CONFIG_NAME_BYTES];
    struct config_stripe stripe;
    struct error error;
    uint64_t bytes = 0;
    uint32_t number = 0;
    bool flag = false;

    wire_get_bytes(&input, text, input.remaining);
    if (config_parse_number(text, 1, 1000, &number, &error) == 0) {
        CHECK(number >= 1 && number <= 1000);
    }
    if (config_parse_size(text, &bytes, &error) == 0) {
        config_check_size(bytes, MIB, TIB, &error);
        config_default_chunk_bytes(bytes);
    }
    config_parse_label_size(text, &bytes, &error);
    config_parse_flag(text, &flag, &error);
    config_parse_duration(text, &number, &error);
    config_parse_stripe(text, &stripe, &error);
    config_parse_name(text, name, &error);
    check_addresses(text);
    free(text);
}

static void seed_value(void)
{
    const struct config_text printed[] = {
        config_size_text(30720 * GIB),
        config_mac_text(&(struct config_mac){{2, 0, 0, 0, 0, 1}}),
        config_subnet_text((struct config_subnet){0x0a000000, 8}),
        {"1500ms"},
        {"16+2"},
        {"yes"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(printed); i++) {
        fuzz_emit(printed[i].text, strlen(printed[i].text));
    }
}

static const struct fuzz_mode modes[] = {
    {.name = "file", .run = run_file, .seed = seed_file},
    {.name = "value", .run = run_value, .seed = seed_value},
};

const struct fuzz_target fuzz_config = {"config", modes, ARRAY_LENGTH(modes)};
