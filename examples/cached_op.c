/* Builds relu(x W'), runs it as a CachedOp, and prints the optimised graph. */
#include "check.h"

static SymbolHandle node(const char* op, const char* name, SymbolHandle input, uint32_t count,
                         const char** keys, const char** values) {
  OpHandle creator = NULL;
  SymbolHandle symbol = NULL;
  check(NNGetOpHandle(op, &creator));
  check(MXSymbolCreateAtomicSymbol(creator, count, keys, values, &symbol));
  check(MXSymbolCompose(symbol, name, 1, NULL, &input)); /* the weight becomes a variable */
  check(MXSymbolFree(input));
  return symbol;
}

int main(void) {
  SymbolHandle net = NULL;
  check(MXSymbolCreateVariable("x", &net));
  net = node("FullyConnected", "dense", net, 2, (const char*[]){"num_hidden", "no_bias"},
             (const char*[]){"2", "True"});
  net = node("relu", "y", net, 0, NULL, NULL);

  CachedOpHandle op = NULL;
  check(MXCreateCachedOpEx(net, 1, (const char*[]){"static_alloc"}, (const char*[]){"True"}, &op));
  NDArrayHandle inputs[] = {make_array((uint32_t[]){1, 2}, 2, (float[]){1, 2}, 2),
                            make_array((uint32_t[]){2, 2}, 2, (float[]){-1, 0, 0, 1}, 4)};
  int count = 0;
  NDArrayHandle* outputs = NULL;
  check(MXInvokeCachedOp(op, 2, inputs, &count, &outputs));
  print_array("y", outputs[0], 2);

  SymbolHandle optimized = NULL;
  const char* json = NULL;
  check(OpperfCachedOpGetOptimizedSymbol(op, &optimized));
  check(MXSymbolSaveToJSON(optimized, &json));
  printf("%s", json);

  check(MXNDArrayFree(outputs[0]));
  check(MXNDArrayFree(inputs[0]));
  check(MXNDArrayFree(inputs[1]));
  check(MXSymbolFree(optimized));
  check(MXSymbolFree(net));
  check(MXFreeCachedOp(op));
  return 0;
}
