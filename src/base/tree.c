#include "base/tree.h"

#include <stdbool.h>
#include <stddef.h>

static bool precedes(const tree_link *a, const tree_link *b) {
  return a->key != b->key ? a->key < b->key : a->tie < b->tie;
}

// Parents rank above their children, by a hash, which keeps the tree shallow.
static uint64_t rank_of(const tree_link *link) {
  uint64_t mixed = (link->tie ^ link->key << 32) * 0x9e3779b97f4a7c15;
  return (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15;
}

static tree_link **toward(tree_link *parent, const tree_link *link) {
  return precedes(link, parent) ? &parent->lesser : &parent->greater;
}

void tree_add(tree_link **root, tree_link *link, uint64_t key, uint64_t tie) {
  *link = (tree_link){key, tie};
  while (*root && rank_of(*root) > rank_of(link)) root = toward(*root, link);
  tree_link *rest = *root, **lesser = &link->lesser, **greater = &link->greater;
  *root = link;
  while (rest) {
    tree_link ***end = precedes(rest, link) ? &lesser : &greater;
    **end = rest;
    *end = toward(rest, link);
    rest = **end;
  }
  *lesser = *greater = NULL;
}

void tree_remove(tree_link **root, tree_link *link) {
  while (*root != link) root = toward(*root, link);
  tree_link *lesser = link->lesser, *greater = link->greater;
  while (lesser && greater) {
    tree_link **higher = rank_of(lesser) > rank_of(greater) ? &lesser : &greater;
    *root = *higher;
    root = toward(*higher, link);
    *higher = *root;
  }
  *root = lesser ? lesser : greater;
}

tree_link *tree_first_from(tree_link *root, uint64_t key) {
  tree_link *first = NULL;
  for (; root; root = root->key >= key ? root->lesser : root->greater)
    if (root->key >= key) first = root;
  return first;
}
