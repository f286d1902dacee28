// An intrusive doubly linked list. A zeroed list is empty.
#pragma once

#include "base/common.h"

struct list_link {
    struct list_link *next;
    struct list_link *previous;
};

struct list {
    struct list_link *first;
    struct list_link *last;
    size_t count;
};

// The body must not remove `link`, nor block.
#define LIST_FOR_EACH(link, list)                                                                  \
    for (struct list_link * (link) = (list)->first; (link) != NULL; (link) = (link)->next)

// The body may remove `link`, and no other.
#define LIST_FOR_EACH_SAFE(link, list)                                                             \
    for (struct list_link * (link) = (list)->first, *link##_next = NULL;                           \
         (link) != NULL && (link##_next = (link)->next, true); (link) = link##_next)

static inline bool list_is_empty(const struct list *list)
{
    return list->first == NULL;
}

static inline void list_append(struct list *list, struct list_link *link)
{
    link->next = NULL;
    link->previous = list->last;
    if (list->last != NULL) {
        list->last->next = link;
    } else {
        list->first = link;
    }
    list->last = link;
    list->count++;
}

static inline void list_remove(struct list *list, struct list_link *link)
{
    if (list->first == link) {
        list->first = link->next;
    } else {
        link->previous->next = link->next;
    }
    if (link->next != NULL) {
        link->next->previous = link->previous;
    } else {
        list->last = link->previous;
    }
    list->count--;
}

// Removes and returns the oldest link, or NULL.
static inline struct list_link *list_take_first(struct list *list)
{
    struct list_link *link = list->first;
    if (link != NULL) {
        list_remove(list, link);
    }
    return link;
}

// Removes and returns the newest link, or NULL.
static inline struct list_link *list_take_last(struct list *list)
{
    struct list_link *link = list->last;
    if (link != NULL) {
        list_remove(list, link);
    }
    return link;
}
