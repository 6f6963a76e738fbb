/*
 * What a layer expects to find on the host, path by path. A path with no record conflicts if the
 * host's entry has a ctime after the run began, or is in a directory renamed since then. Records
 * make that exact from the end of the run on, and say what apply and undo themselves are about to
 * touch, which makes them the journal.
 *
 * The file is a header and an array of records, in the machine's byte order. It is replaced as a
 * whole.
 */
#ifndef SBX_BASE_H
#define SBX_BASE_H

#include "changes/map.h"

enum sbx_record_flag {
    SBX_RECORD_ABSENT = 1 << 0,       /* the host has nothing there */
    SBX_RECORD_STALE = 1 << 1,        /* the host is known to have changed it */
    SBX_RECORD_QUIET = 1 << 2,        /* a mere parent: its attributes are no change */
    SBX_RECORD_LINKED = 1 << 3,       /* its ctime also moves when another of its names does */
    SBX_RECORD_IN_FLIGHT = 1 << 4,    /* we may have got only part of the way with it */
    SBX_RECORD_WAS_CONFLICT = 1 << 5, /* undoing this brings a conflict back */
    SBX_RECORD_WRITABLE = 1 << 6,     /* a directory that its owner could write in */
    SBX_RECORD_REPLACED = 1 << 7,     /* the host is known to have replaced this directory */
};

struct sbx_record {
    uint64_t key, state;
    int64_t stamp; /* a file's latest expected ctime; a directory's identity, or 0 */
    uint64_t flags;
};

/* BASE must be empty. An absent file has no records; a damaged one gives EBADMSG. */
int sbx_base_load(struct sbx_map *base, int dir, struct sbx_error *err);
int sbx_base_save(const struct sbx_map *base, int dir, bool durable, struct sbx_error *err);

/* The record that describes the host's entry as the scan found it. */
struct sbx_record sbx_record_of_host(const struct sbx_node *node);

/* The flags that NODE gets from RECORD, which may be NULL. SINCE is when the run began. */
uint32_t sbx_base_judge(const struct sbx_record *record, const struct sbx_node *node,
                        int64_t since);

#endif
