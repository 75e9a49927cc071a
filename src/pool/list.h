/* Circular lists whose links are inside their items, so that an item leaves in one step. */
#ifndef OCC_POOL_LIST_H
#define OCC_POOL_LIST_H

#include <stdbool.h>
#include <stddef.h>

/* A list's head, or an item's place in one. Alone, it points to itself. */
typedef struct occ_node {
  struct occ_node *previous, *next;
} occ_node;

#define OCC_ITEM(node, type, member) ((type *)((char *)(node)-offsetof(type, member)))

static inline void occ_node_init(occ_node *node) {
  node->previous = node->next = node;
}

static inline bool occ_node_is_alone(const occ_node *node) {
  return node->next == node;
}

static inline void occ_node_leave(occ_node *node) {
  node->previous->next = node->next;
  node->next->previous = node->previous;
  occ_node_init(node);
}

/* Moves a node to the end of a list. */
static inline void occ_list_add(occ_node *list, occ_node *node) {
  occ_node_leave(node);
  *node = (occ_node){.previous = list->previous, .next = list};
  list->previous->next = node;
  list->previous = node;
}

/* Moves all the items of `from` to the end of `list`. */
static inline void occ_list_add_all(occ_node *list, occ_node *from) {
  if (!occ_node_is_alone(from)) {
    from->next->previous = list->previous;
    list->previous->next = from->next;
    from->previous->next = list;
    list->previous = from->previous;
    occ_node_init(from);
  }
}

#endif
