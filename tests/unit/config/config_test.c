#include "config/config.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "config/values.h"
#include "tests/support/test.h"

static const char clean[] = "[cluster]\n"                // 1
                            "name = rack\n"              //
                            "stripe = 3+2\n"             //
                            "chunk_size = 64 MiB\n"      //
                            "[network]\n"                // 5
                            "subnet = 10.0.0.0/24\n"     //
                            "gateway = 10.0.0.254\n"     //
                            "[boot]\n"                   //
                            "console = ttyS1,115200n8\n" //
                            "modules = igb, ixgbe\n"     // 10
                            "[node a]\n"                 //
                            "address = 10.0.0.1\n"       //
                            "mac = 02:00:00:00:0a:01, 02:00:00:00:0a:02\n"
                            "[node b]\n"           //
                            "address = 10.0.0.2\n" // 15
                            "serial = s2\n"        //
                            "[node c]\n"           //
                            "address = 10.0.0.3\n" //
                            "serial = s3\n"        //
                            "[node d]\n"           // 20
                            "address = 10.0.0.4\n" //
                            "serial = s4\n"        //
                            "[node e]\n"           //
                            "address = 10.0.0.5\n" //
                            "serial = s5\n"        // 25
                            "[export 1]\n"         //
                            "clients = 10.0.0.0/24, 10.9.9.9\n"
                            "read_only = yes\n";

static struct error error;

// Replaces every `old`. The result lasts until the next call.
static const char *edit(const char *old, const char *new)
{
    static char text[1024 * 1024];
    CHECK(strstr(clean, old) != NULL);
    FILE *file = fmemopen(text, sizeof text, "w");
    const char *rest = clean;
    for (const char *found = NULL; (found = strstr(rest, old)) != NULL;
         rest = found + strlen(old)) {
        (void)fprintf(file, "%.*s%s", (int)(found - rest), rest, new);
    }
    (void)fputs(rest, file);
    CHECK_EQ(fclose(file), 0);
    return text;
}

static struct config *parse(const char *text)
{
    struct config *config = NULL;
    if (config_parse("rack.conf", text, strlen(text), &config, &error) != 0) {
        test_fail(__FILE__, __LINE__, "%s", error.message);
    }
    return config;
}

static const char *refusal(const char *text, size_t size)
{
    struct config *config = NULL;
    CHECK(config_parse("rack.conf", text, size, &config, &error) < 0);
    CHECK(config == NULL);
    return error.message;
}

static void check_means_clean(const char *text)
{
    struct config *config = parse(text);
    CHECK_STR(config->cluster.name, "rack");
    CHECK_EQ(config->cluster.stripe.data_pieces, 3);
    CHECK_EQ(config->cluster.stripe.parity_pieces, 2);
    CHECK_EQ(config->cluster.chunk_bytes, 64 * MIB);
    CHECK_EQ(config->network.gateway, 0x0a0000fe);
    CHECK_STR(config->boot.console, "ttyS1,115200n8");
    CHECK_EQ(config->boot.modules.count, 2);
    CHECK_STR(config->boot.modules.items[1], "ixgbe");
    CHECK_EQ(config->node_count, 5);
    CHECK_EQ(config->domain_count, 5);
    CHECK_STR(config->nodes[0].name, "a");
    CHECK_EQ(config->nodes[0].macs.count, 2);
    CHECK(config_node_with_mac(config, (const uint8_t[]){2, 0, 0, 0, 10, 2}) == config->nodes);
    CHECK(config_node_with_serial(config, " S5\n") == &config->nodes[4]);
    CHECK(config_node_with_serial(config, "") == NULL);
    CHECK(config_node_named(config, "C") == &config->nodes[2]);
    CHECK_EQ(config->exports[0].clients.count, 2);
    CHECK_STR(config_subnet_text(config->exports[0].clients.items[1]).text, "10.9.9.9/32");
    CHECK(config->exports[0].read_only);
    config_free(config);
}

TEST(defaults_are_the_safe_ones)
{
    struct config *config = parse(edit("read_only = yes\n", ""));
    const struct config_export *export = &config->exports[0];
    CHECK_EQ(export->squash, CONFIG_SQUASH_ROOT);
    CHECK(export->privileged_ports);
    CHECK(!export->read_only);
    CHECK_STR(export->filesystem, "default");
    CHECK_STR(export->path, "/");
    CHECK_EQ(config->cluster.failure_timeout_ms, 1000);
    CHECK_EQ(config->cluster.rebuild_grace_ms, 5 * 60 * 1000);
    CHECK_EQ(config->network.mtu, 1500);
    CHECK_EQ(config->network.ports.nfs, 2049);
    config_free(config);
}

TEST(files_as_people_save_them_mean_the_same)
{
    static const char *const edits[][2] = {
        {"\n", "\n"},
        {"\n", "\r\n"},
        {"\n", "\r"},
        {"\n", " \t\n\n\t  "},
        {"\n", "  # it's a \"comment\n"},
        {"\n", "\t; caf\xe9\n"},
        {"[cluster]", "\xef\xbb\xbf[cluster]"},
        {" = ", "="},
        {" = ", ": "},
        {" = ", "\xc2\xa0=\xc2\xa0"},
        {"= rack", "= \"rack\"# quoted"},
        {"= 64 MiB", "= '64mb'"},
        {"3+2", "3 + 2"},
        {"chunk_size", "Chunk Size"},
        {"read_only = yes\n", "read-only = TRUE"},
        {"[node a]", "[ node  \"A\" ]"},
        {"[node a]", "[node:a]; comment"},
        {"mac =", "macs ="},
        {", ", " "},
        {", ", ",,"},
        {"ttyS1,115200n8", "ttyS1, 115200N8"},
        {"igb, ixgbe", "\"igb, ixgbe\""},
        {"igb, ixgbe", "\"igb\", \"ixgbe\","},
        {"02:00:00:00:0a:01, 02:00:00:00:0a:02", "'02 00 00 00 0A 01', 0200.0000.0a02"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(edits); i++) {
        check_means_clean(edit(edits[i][0], edits[i][1]));
    }
    char upper[sizeof clean];
    for (size_t i = 0; i < sizeof clean; i++) {
        upper[i] = (char)toupper((unsigned char)clean[i]);
    }
    check_means_clean(upper);
}

TEST(long_lines_are_read_whole_or_refused)
{
    static char line[200 * 1000];
    (void)snprintf(line, sizeof line, "# %*s\n[boot]", 150 * 1000, "x = 1");
    check_means_clean(edit("[boot]", line));
    (void)snprintf(line, sizeof line, "%*s", 60 * 1000, "10.9.9.9");
    check_means_clean(edit("10.9.9.9", line));
    (void)snprintf(line, sizeof line, "%*s", 70 * 1000, "10.9.9.9");
    const char *text = edit("10.9.9.9", line);
    CHECK_STR(refusal(text, strlen(text)), "rack.conf:27: this line is longer than 65536 bytes");

    (void)snprintf(line, sizeof line, "[node %063d]", 7);
    struct config *config = parse(edit("[node a]", line));
    CHECK_EQ(strlen(config->nodes[0].name), 63);
    config_free(config);
}

TEST(quotes_keep_commas_and_comment_marks_in_a_path)
{
    struct config *config = parse(edit("serial = s2", "drives = \"/a, #b\", /Bob's c # d"));
    CHECK_EQ(config->nodes[1].drives.count, 2);
    CHECK_STR(config->nodes[1].drives.items[0], "/a, #b");
    CHECK_STR(config->nodes[1].drives.items[1], "/Bob's c");
    config_free(config);
}

TEST(nodes_of_one_domain_share_its_number)
{
    struct config *config =
        parse(edit("[export 1]", "domain = Left\n[node f]\naddress = 10.0.0.6\nserial = s6\n"
                                 "failure_domain = LEFT\n[export 1]"));
    CHECK_EQ(config->domain_count, 5);
    CHECK_EQ(config->nodes[4].domain, 4);
    CHECK_EQ(config->nodes[5].domain, 4);
    config_free(config);
}

TEST(faults_are_refused_with_file_line_and_cause)
{
    static const char *const faults[][3] = {
        {"name =", "nmae =", ":2: unknown key \"nmae\"; [cluster] has name, stripe,"},
        {"[boot]", "[boots]", ":8: unknown section [boots]"},
        {"read_only = yes", "[empty]", ":28: unknown section [empty]"},
        {"[boot]", "[Network]", ":8: [Network] already began on line 5"},
        {"[node b]", "[node A]", ":14: [node A] already began on line 11"},
        {"[node b]", "[node]", ":14: [node] needs a name"},
        {"[node b]", "[node b c]", ":14: \"b c\" is not a name"},
        {"[node b]", "[node b", ":14: a section's header stands alone"},
        {"[node b]", "[node b] serial = x", ":14: a section's header stands alone"},
        {"[cluster]\n", "", ":1: \"name\" stands before any section"},
        {"name = rack", "name rack", ":2: expected \"key = value\""},
        {"name = rack", "name = \"rack", ":2: the quote \" is not closed"},
        {"name = rack", "name =", ":2: name: the value is empty"},
        {"name = rack", "name = r\033k", ":2: this line has the control character 0x1b"},
        {"name = rack\n", "", ":1: [cluster] needs \"name = ...\""},
        {"chunk_size = 64 MiB", "Name = x", ":4: name is already set on line 2"},
        {"64 MiB", "64", ":4: chunk_size: 64 bytes is not from 1 MiB to 256 MiB"},
        {"64 MiB", "1.5M", ":4: chunk_size: 1.5M is not a whole number of MiB"},
        {"chunk_size = 64 MiB", "drive_size = 1TB", ":4: give drives_per_node and drive_size"},
        {"3+2", "17+2", ":3: stripe: 17+2 is impossible"},
        {"3+2", "1+2", ":3: stripe: 1+2 is impossible"},
        {"3+2", "3+1", ":3: stripe: 3+1 is impossible"},
        {"3+2", "3+5", ":3: stripe: 3+5 is impossible"},
        {"3+2", "4+2", ":3: stripe 4+2 needs 6 failure domains, but 5 nodes are listed"},
        {"3+2", "2+3", ":3: stripe 2+3 needs 7 failure domains to keep a majority"},
        {"s5", "s5\ndomain = a",
         ":3: stripe 3+2 needs 5 failure domains, but the 5 nodes are in 4"},
        {"10.0.0.3", "10.0.0.1", ":18: 10.0.0.1 is already the address of node a, on line 12"},
        {"10.0.0.3", "10.0.0.254", ":18: 10.0.0.254 is already the address of the gateway"},
        {"10.0.0.3", "10.0.1.3", ":18: 10.0.1.3 is outside the subnet 10.0.0.0/24"},
        {"10.0.0.3", "10.0.0.255", ":18: 10.0.0.255 is the broadcast address"},
        {"10.0.0.254", "10.1.0.1", ":7: 10.1.0.1 is outside the subnet"},
        {"serial = s3", "mac = 020000000A02",
         ":19: 02:00:00:00:0a:02 is already a MAC of node a, on line 13"},
        {"s3", "S2", ":19: S2 is already the serial number of node b, on line 16"},
        {"serial = s3\n", "", ":17: [node c] needs a mac or a serial"},
        {"gateway = 10.0.0.254", "rpc_port = 2049", ":7: rpc_port and nfs_port are both 2049"},
        {"115200n8", "115200 init=/x", ":9: console: "},
        {"modules = igb, ixgbe", "firmware = a/../../b", ":10: firmware: \"a/../../b\" is not"},
        {"clients = 10.0.0.0/24, 10.9.9.9\n", "", ":26: [export 1] needs \"clients = ...\""},
        {"/24, 10.9", "/24; 10.9", ":27: ';' could begin a comment"},
        {"10.9.9.9", "*", ":27: clients: to admit every address, write 0.0.0.0/0"},
        {"= yes", "= maybe", ":28: read_only: \"maybe\" is neither yes nor no"},
        {"read_only = yes", "squash = yes", ":28: squash: \"yes\" is not root, all or none"},
        {"read_only = yes", "path = /a/..", ":28: path: "},
        {"read_only = yes", "file system = home", ":28: there is no file system \"home\""},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(faults); i++) {
        char expected[200];
        (void)snprintf(expected, sizeof expected, "rack.conf%s", faults[i][2]);
        const char *text = edit(faults[i][0], faults[i][1]);
        CHECK_CONTAINS(refusal(text, strlen(text)), expected);
    }
    CHECK_STR(refusal("", 0), "rack.conf: there is no [cluster] section");
}

TEST(utf16_is_refused_with_the_reason)
{
    CHECK_CONTAINS(refusal("\xff\xfe[\0c\0", 6), "saved as UTF-16");
    CHECK_CONTAINS(refusal("\xfe\xff\0[\0c", 6), "saved as UTF-16");
    CHECK_CONTAINS(refusal("[\0c\0", 4), "saved as UTF-16");
}

TEST(the_largest_cluster_is_read_and_one_more_node_is_refused)
{
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    (void)fputs("[cluster]\nname=big\nstripe=16+4\n[network]\nsubnet=10.0.0.0/8\n", file);
    for (int i = 1; i <= CONFIG_NODES_MAX; i++) {
        (void)fprintf(file, "[node n%d]\naddress=10.0.%d.%d\nmac=02%010x\n", i, i / 256, i % 256,
                      i);
    }
    CHECK_EQ(fflush(file), 0);
    struct config *config = parse(text);
    CHECK_EQ(config->domain_count, CONFIG_NODES_MAX);
    config_free(config);

    (void)fputs("[node last]\n", file);
    CHECK_EQ(fclose(file), 0);
    CHECK_CONTAINS(refusal(text, size), "at most 1024 [node] sections");
    free(text);
}

TEST(a_damaged_file_is_read_or_refused_by_name)
{
    static const char marks[] = "[]=:#;\"', \t\r\n/.+0aZ\xc2\xa0";
    struct random random = {1};
    for (int round = 0; round < 5000; round++) {
        char *text = memory_duplicate(clean, sizeof clean);
        for (uint64_t i = random_below(&random, 4); i < 4; i++) {
            text[random_below(&random, sizeof clean)] = marks[random_below(&random, sizeof marks)];
        }
        struct config *config = NULL;
        if (config_parse("rack.conf", text, sizeof clean - round % 20, &config, &error) != 0) {
            CHECK_CONTAINS(error.message, "rack.conf:");
        }
        config_free(config);
        free(text);
    }
}
