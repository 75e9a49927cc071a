/* The walk that every retyping shares: copying, converting, and following the declared paths. */
#include "codec/encode/retype.h"

occ_field occ_take_output(occ_codec *codec) {
  occ_buffer written = codec->output;
  codec->output = codec->scratch;
  codec->scratch = written;
  return occ_root(written.data, written.length);
}

bool occ_retype(occ_encoder *e, occ_field source, occ_visitor *visit, occ_retyping *r) {
  luaL_checkstack(e->L, LUA_MINSTACK, NULL);
  lua_pushnil(e->L);
  r->e = e;
  r->types = e->codec->layout ? &e->codec->layout->types : NULL;
  r->root = (occ_position){.match = occ_paths_start(r->types)};
  r->start = source.value;
  r->anchors = lua_gettop(e->L);
  occ_node root = {.place = {.key = "", .depth = 1}, .value = source, .at = r->root};
  e->codec->output.length = 0;
  return visit(r, &root) &&
         (e->codec->output.length <= e->max_size || occ_refuse_size(e, &root.place));
}

static void put_head(occ_buffer *output, const occ_node *node, uint8_t type) {
  if (node->parent != NULL) {
    occ_buffer_add_byte(output, type);
    occ_buffer_add(output, node->value.key, node->value.key_length + 1);
  }
}

bool occ_keep(occ_retyping *r, occ_node *node) {
  occ_buffer *output = &r->e->codec->output;
  put_head(output, node, node->value.type);
  occ_buffer_add(output, node->value.value, node->value.size);
  return true;
}

bool occ_each(occ_retyping *r, occ_node *container, occ_visitor *visit) {
  if (!occ_is_container(container->value.type)) {
    return occ_keep(r, container);
  }
  occ_buffer *output = &r->e->codec->output;
  put_head(output, container, container->value.type);
  size_t start = output->length;
  occ_buffer_extend(output, 4);
  occ_node node = {.place = {.parent = &container->place, .depth = container->place.depth + 1},
                   .parent = container};
  for (occ_reader reader = occ_open(&container->value); occ_read(&reader, &node.value);) {
    node.place.key = node.value.key;
    node.place.key_length = node.value.key_length;
    node.place.index += container->value.type == BSON_TYPE_ARRAY;
    node.at = container->at;
    node.olds = NULL;
    if (!visit(r, &node)) {
      return false;
    }
  }
  occ_buffer_add_byte(output, 0);
  occ_store32(output->data + start, (uint32_t)(output->length - start));
  return true;
}

const char *occ_put_as(occ_retyping *r, const occ_node *node, occ_type type) {
  occ_buffer *output = &r->e->codec->output;
  size_t start = output->length;
  put_head(output, node, type.bson);
  size_t head = output->length;
  occ_converted to = {.bytes = occ_buffer_extend(output, node->value.size + OCC_CONVERSION_GROWTH)};
  const char *problem = occ_convert(&node->value, type, &to);
  output->data[start] = to.type;
  output->length = problem ? start : head + to.size;
  r->e->codec->has_retyped |= problem == NULL;
  return problem;
}

bool occ_refuse_declared(const occ_retyping *r, const occ_node *node, const char *rest) {
  occ_type type = node->at.match.type;
  return type.bson == BSON_TYPE_EOD
             ? occ_refuse(r->e, &node->place, "holds fields with declared types, %s", rest)
             : occ_refuse(r->e, &node->place, "is declared %s, %s", occ_type_phrase(type), rest);
}

static bool leads_on(occ_path_match match) {
  return match.type.bson != BSON_TYPE_EOD || match.candidates != 0;
}

occ_position occ_into_element(const occ_retyping *r, occ_position from) {
  return (occ_position){occ_paths_follow(r->types, from.match, "", 0, OCC_BY_STAR), from.match};
}

occ_position occ_into_field(const occ_retyping *r, occ_position from, const char *name,
                            size_t length) {
  const occ_paths *types = r->types;
  occ_path_match to = occ_paths_follow(types, from.match, name, length, OCC_BY_EITHER);
  if (r->is_query && !leads_on(occ_paths_follow(types, from.match, name, length, OCC_BY_NAME))) {
    /* "tiers.price" means "tiers.*.price". */
    occ_path_match element = occ_into_element(r, from).match;
    occ_path_match skipped = occ_paths_follow(types, element, name, length, OCC_BY_NAME);
    to = leads_on(skipped) ? skipped : to;
  }
  return (occ_position){
      .match =
          leads_on(to) ? to : occ_paths_follow(types, from.of_array, name, length, OCC_BY_NAME)};
}

bool occ_along_path(const occ_retyping *r, occ_position *at, const char *path) {
  for (size_t length; occ_is_declared(*at); path += length + 1) {
    length = strcspn(path, ".");
    bool is_positional = path[0] == '$' && (length == 1 || path[1] == '[');
    bool is_index = length > 0 && strspn(path, "0123456789") == length;
    bool is_array = at->match.type.bson == BSON_TYPE_ARRAY;
    if (occ_is_scalar(*at) || (is_array && !is_positional && !is_index && !r->is_query)) {
      return false;
    }
    occ_path_match from = at->match;
    *at = is_positional ? occ_into_element(r, *at) : occ_into_field(r, *at, path, length);
    at->of_array = is_index ? from : at->of_array;
    if (path[length] == '\0') {
      break;
    }
  }
  return true;
}
