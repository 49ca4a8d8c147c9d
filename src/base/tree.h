// An ordered set whose members carry their own links, so that nothing is allocated. It is a treap.
#pragma once

#include <stdint.h>

// No two members of a set have equal keys and equal ties.
typedef struct tree_link {
  uint64_t key, tie;
  struct tree_link *lesser, *greater;
} tree_link;

// An empty set is a NULL root.
void tree_add(tree_link **root, tree_link *link, uint64_t key, uint64_t tie);
void tree_remove(tree_link **root, tree_link *link);
// The first member whose key is at least this, or NULL.
tree_link *tree_first_from(tree_link *root, uint64_t key);
