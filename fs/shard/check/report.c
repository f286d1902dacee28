#include "fs/shard/check/report.h"

#include "fs/shard/codec.h"

const char *check_phase_name(enum check_phase phase)
{
    static const char *const names[] = {
        [CHECK_PHASE_RECORDS] = "records",
        [CHECK_PHASE_NAMES] = "names",
        [CHECK_PHASE_LINKS] = "links",
        [CHECK_PHASE_END] = "done",
    };
    return names[phase];
}

const char *check_count_name(enum check_count count)
{
    static const char *const names[CHECK_COUNT_END] = {
        [CHECK_COUNT_INODES] = "inodes",         [CHECK_COUNT_DIRECTORIES] = "directories",
        [CHECK_COUNT_NAMES] = "names",           [CHECK_COUNT_EXTENTS] = "extents",
        [CHECK_COUNT_USED_BYTES] = "used_bytes", [CHECK_COUNT_SEGMENTS] = "segments",
        [CHECK_COUNT_RECORDS] = "records_read",  [CHECK_COUNT_UNSETTLED] = "unsettled",
    };
    return names[count];
}

const char *check_kind_name(enum check_kind kind)
{
    static const char *const names[CHECK_KIND_END] = {
        [CHECK_KIND_DANGLING_ENTRY] = "dangling_entry",
        [CHECK_KIND_WRONG_TYPE] = "wrong_type",
        [CHECK_KIND_LINK_COUNT] = "link_count",
        [CHECK_KIND_ENTRY_INDEX] = "entry_index",
        [CHECK_KIND_ENTRY_COUNT] = "entry_count",
        [CHECK_KIND_WRONG_PARENT] = "wrong_parent",
        [CHECK_KIND_DIRECTORY_LOOP] = "directory_loop",
        [CHECK_KIND_SYMLINK_TARGET] = "symlink_target",
        [CHECK_KIND_ORPHAN_INODE] = "orphan_inode",
        [CHECK_KIND_ORPHAN_RECORD] = "orphan_record",
        [CHECK_KIND_STUCK] = "stuck",
        [CHECK_KIND_USED_BYTES] = "used_bytes",
        [CHECK_KIND_EXTENT_OVERLAP] = "extent_overlap",
        [CHECK_KIND_EXTENT_PAST_END] = "extent_past_end",
        [CHECK_KIND_EXTENT_PLACE] = "extent_place",
        [CHECK_KIND_EXTENT_CHECKSUM] = "extent_checksum",
        [CHECK_KIND_EXTENT_WRITER] = "extent_writer",
        [CHECK_KIND_LIVE_BLOCKS] = "live_blocks",
        [CHECK_KIND_USE_INDEX] = "use_index",
        [CHECK_KIND_UNREADABLE] = "unreadable",
    };
    return names[kind];
}

uint64_t check_fault_count(const struct check_totals *totals)
{
    uint64_t count = 0;

    for (size_t kind = 0; kind < CHECK_KIND_END; kind++) {
        count += totals->faults[kind];
    }
    return count;
}

static void list_fault(struct check_report *report, const struct check_fault *fault)
{
    if (report->totals.listed < CHECK_FAULTS_MAX) {
        report->faults[report->totals.listed++] = *fault;
    }
}

void check_report_add(struct check_report *report, const struct check_fault *fault)
{
    report->totals.faults[fault->kind]++;
    list_fault(report, fault);
}

void check_report_encode(struct wire_writer *writer, const struct check_report *report,
                         bool is_final)
{
    wire_put_u64(writer, report->totals.counts[CHECK_COUNT_RECORDS]);
    if (!is_final) {
        return;
    }
    for (size_t count = 0; count < CHECK_COUNT_END; count++) {
        wire_put_u64(writer, report->totals.counts[count]);
    }
    for (size_t kind = 0; kind < CHECK_KIND_END; kind++) {
        wire_put_u64(writer, report->totals.faults[kind]);
    }
    for (size_t i = 0; i < report->totals.listed; i++) {
        const struct check_fault *fault = &report->faults[i];
        wire_put_u8(writer, (uint8_t)fault->kind);
        wire_put_u32(writer, fault->shard);
        codec_put_handle(writer, fault->file);
        wire_put_string(writer, fault->text);
    }
}

uint64_t check_report_decode(struct wire_reader *reader, struct check_report *sum)
{
    uint64_t records = wire_get_u64(reader);

    if (sum == NULL) {
        return records;
    }
    for (size_t count = 0; count < CHECK_COUNT_END; count++) {
        sum->totals.counts[count] += wire_get_u64(reader);
    }
    for (size_t kind = 0; kind < CHECK_KIND_END; kind++) {
        sum->totals.faults[kind] += wire_get_u64(reader);
    }
    while (reader->remaining > 0 && !reader->failed) {
        struct check_fault fault;
        fault.kind = wire_get_u8(reader);
        fault.shard = wire_get_u32(reader);
        fault.file = codec_get_handle(reader);
        wire_get_string(reader, fault.text, sizeof fault.text);
        reader->failed |= fault.kind >= CHECK_KIND_END;
        if (!reader->failed) {
            list_fault(sum, &fault);
        }
    }
    return records;
}
