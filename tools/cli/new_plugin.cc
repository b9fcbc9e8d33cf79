// `opperf new-plugin`.
#include <algorithm>
#include <set>

#include "bench/problem/declarations.h"
#include "bench/problem/formula.h"
#include "include/opperf/plugin.h"  // so that the build knows of the file that is embedded below
#include "runtime/registry.h"
#include "tools/cli/console.h"

asm(R"(
  .pushsection .rodata
  .hidden opperf_plugin_header
  .globl opperf_plugin_header
opperf_plugin_header:
  .incbin "include/opperf/plugin.h"
  .byte 0
  .popsection)");
extern "C" const char opperf_plugin_header[];  // NOLINT(*-avoid-c-arrays,*-identifier-naming)

namespace opperf::tools {
namespace {

/// An elementwise operator in C: `y` from `a` and `b`, and their gradients from `dy` too.
struct Recipe {
  std::string_view op;
  std::string value;
  std::vector<std::string> gradients;
};

const std::vector<Recipe> kRecipes = {
    {"relu", "a[i] < 0 ? 0 : a[i]", {"dy[i] * (a[i] > 0 ? 1 : a[i] <= 0 ? 0 : a[i])"}},
    {"sigmoid", "1 / (1 + expf(-a[i]))", {"dy[i] * y[i] * (1 - y[i])"}},
    {"tanh", "tanhf(a[i])", {"dy[i] * (1 - y[i] * y[i])"}},
    {"exp", "expf(a[i])", {"dy[i] * y[i]"}},
    {"log", "logf(a[i])", {"dy[i] / a[i]"}},
    {"square", "a[i] * a[i]", {"dy[i] * (2 * a[i])"}},
    {"negative", "-a[i]", {"-dy[i]"}},
    {"elemwise_add", "a[i] + b[i]", {"dy[i]", "dy[i]"}},
    {"elemwise_sub", "a[i] - b[i]", {"dy[i]", "-dy[i]"}},
    {"elemwise_mul", "a[i] * b[i]", {"dy[i] * b[i]", "dy[i] * a[i]"}}};
const Recipe kDeclaredRecipe = {"", "scale * a[i] * a[i]", {"dy[i] * 2 * scale * a[i]"}};

std::string declaration_text(const std::string& name) {
  return cat(R"({"name": ")", name, R"(",
 "inputs": [{"name": "data", "shape": ["M", "N"], "domain": "normal"}],
 "outputs": [{"name": "output", "shape": ["M", "N"]}],
 "params": [{"name": "scale", "default": 0.5, "timed": [0.5]}],
 "sizes": [{"M": 64, "N": 64}, {"M": 1024, "N": 1024}],
 "flops": "2*M*N", "backward": true, "backward_flops": "3*M*N"})");
}

std::string declaration_function(const std::string& json) {
  std::string literal = "\"";
  for (const char c : json)
    literal += c == '"' ? "\\\"" : c == '\n' ? "\\n\"\n         \"" : std::string(1, c);
  return cat("OPPERF_EXPORT const char* opperf_declarations(void) {\n  return ", literal,
             "\";\n}\n\n");
}

std::string comment(std::string text) {
  for (size_t at = 0; (at = text.find("*/", at)) != std::string::npos;) text.insert(at + 1, " ");
  for (size_t at = 0; (at = text.find("/*", at)) != std::string::npos;) text.insert(at + 1, " ");
  return text.empty() ? text : cat(" /* ", text, " */");
}

/// The variables at the start of a function.
class Locals {
 public:
  std::string add(const char* type, std::string name, const std::string& value,
                  const std::string& help = "") {
    while (!taken_.insert(name).second) name += '_';
    text_ += cat("  ", type, " ", name, " = ", value, ";", comment(help), "\n");
    unused_.push_back("(void)" + name);
    return name;
  }
  std::string add_tensor(const std::string& name, const std::string& help = "") {
    return add("const DLTensor*", name, cat("opperf_named(self, args, \"", name, "\")"), help);
  }
  std::string text() const {
    std::string text = text_;
    for (size_t i = 0; i < unused_.size(); i += 4) {
      const size_t count = std::min<size_t>(4, unused_.size() - i);
      text += cat("  ", join(std::span(unused_).subspan(i, count), ", "), ";\n");
    }
    return text;
  }

 private:
  std::set<std::string> taken_ = {"self", "args", "count", "result"};
  std::vector<std::string> unused_ = {"(void)count", "(void)result"};
  std::string text_;
};

void add_params(const OpDef& op, Locals& locals) {
  for (const ParamSpec& param : op.params.specs()) {
    const std::string read = cat("opperf_param(self, \"", param.name, "\").");
    const std::string help = param.choices.empty() ? param.type : join(param.choices, ", ");
    if (param.type == "int" || param.type == "bool") {
      locals.add("const int64_t", param.name, read + "integer");
    } else if (param.type == "float") {
      locals.add("const double", param.name, read + "real");
    } else {
      locals.add("const char*", param.name, read + "text", help);
    }
  }
}

/// A pointer of a recipe, and the tensor that it leads into.
struct Pointer {
  std::string name;
  std::string tensor;
  bool is_written = false;
};

std::vector<Pointer> add_tensors(const OpDef& op, bool backward, Locals& locals) {
  const auto first_name = [](const InputSpec& input) {
    return input.variadic ? input.name + "0" : input.name;
  };
  const auto letter = [](size_t input) { return input == 0 ? "a" : "b"; };
  std::vector<Pointer> pointers;
  for (const OutputSpec& output : op.outputs) {
    if (backward && output.differentiable)
      pointers.push_back({"dy", locals.add_tensor(output.name + "_grad")});
  }
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const InputSpec& input = op.inputs[i];
    const std::string help = cat(input.help, input.variadic ? " The first of several." : "",
                                 input.present ? " May be null." : "",
                                 input.updated && !backward ? " Write it too." : "");
    pointers.push_back({letter(i), locals.add_tensor(first_name(input), std::string(trim(help)))});
  }
  for (const OutputSpec& output : op.outputs) {
    const char* help =
        op.output_per_input || (op.output_count && op.outputs.size() == 1)
            ? "Null if there are several, which are numbered from 0."
            : (output.visible || op.output_count ? "Null if it is hidden or absent." : "");
    pointers.push_back({"y", locals.add_tensor(output.name, help), !backward});
  }
  for (size_t i = 0; i < op.inputs.size() && backward; ++i) {
    const char* help = op.inputs[i].differentiable ? "" : "Need not be written.";
    pointers.push_back(
        {cat("d", letter(i)), locals.add_tensor(first_name(op.inputs[i]) + "_grad", help), true});
  }
  return pointers;
}

std::string function_text(const OpDef& op, const Recipe* recipe, bool backward, bool cuda) {
  Locals locals;
  const std::vector<Pointer> pointers = add_tensors(op, backward, locals);
  add_params(op, locals);
  const std::string head =
      cat("OPPERF_EXPORT int opperf_", op.name, backward ? "_backward" : "",
          "(void* self, const OpperfValue* args, int32_t count,\n    OpperfValue* result) {\n",
          locals.text());
  if (recipe == nullptr) {
    return cat(head, "  /* Replace this with your own kernel",
               cuda ? ", on the stream opperf_context(self)->stream" : "",
               ". */\n  return opperf_builtin(self, args, count);\n}\n");
  }

  const std::string& first = pointers[0].tensor;
  std::string formals = "int64_t size";
  std::string actuals = cat("opperf_size(", first, ")");
  std::string statements;
  size_t gradient = 0;
  for (const Pointer& pointer : pointers) {
    const char* type = pointer.is_written ? "float*" : "const float*";
    formals += cat(", ", type, " ", pointer.name);
    actuals += cat(",\n      (", type, ")", pointer.tensor, "->data");
    if (!pointer.is_written) continue;
    statements += cat("    ", pointer.name,
                      "[i] = ", backward ? recipe->gradients.at(gradient++) : recipe->value, ";\n");
  }
  for (const ParamSpec& param : op.params.specs()) {
    formals += cat(", float ", param.name);
    actuals += cat(", (float)", param.name);
  }
  std::string unused;
  for (const Pointer& pointer : pointers) {
    if (statements.find(cat(" ", pointer.name, "[i]")) == std::string::npos &&
        statements.find(cat("(", pointer.name, "[i]")) == std::string::npos &&
        statements.find(cat("-", pointer.name, "[i]")) == std::string::npos)
      unused += cat("  (void)", pointer.name, ";\n");
  }
  const char* kernel = backward ? "backward" : "forward";
  const char* loop = cuda
                         ? "int64_t i = blockIdx.x * (int64_t)blockDim.x + threadIdx.x; i < size;\n"
                           "       i += gridDim.x * (int64_t)blockDim.x"
                         : "int64_t i = 0; i < size; ++i";
  return cat(cuda ? "__global__ " : "", "static void ", kernel, "(", formals, ") {\n", unused,
             "  for (", loop, ") {\n", statements, "  }\n}\n\n", head, "  if (", cuda ? "!" : "",
             "opperf_on_gpu(", first, ") || !opperf_is_float32(", first, "))\n",
             "    return opperf_unsupported(self, \"it takes float32 on the ", cuda ? "GPU" : "CPU",
             "\");\n  opperf_impl(self, \"plain loop\");\n  ", kernel,
             cuda ? "<<<1024, 256, 0, (cudaStream_t)opperf_context(self)->stream>>>" : "", "(",
             actuals, ");\n",
             cuda ? "  const cudaError_t error = cudaGetLastError();\n"
                    "  return error == cudaSuccess ? 0 : opperf_error(self, "
                    "cudaGetErrorString(error));\n"
                  : "  return 0;\n",
             "}\n");
}

std::string introduction(const OpDef& op, const NewPluginArguments& arguments) {
  const std::string file = op.name + (arguments.cuda ? ".cu" : ".c");
  const char* compiler =
      arguments.cuda ? "nvcc -O3 -arch=native -shared -Xcompiler -fPIC"
                     : "cc -O3 -march=native -falign-functions=64 -falign-loops=64 -shared -fPIC";
  const char* ctx = arguments.cuda ? " --ctx gpu" : "";
  return cat("/* A plug-in for ", op.name, ". Save it as ", file, ", and build it:\n *\n *   ",
             compiler, " ", file, " -o ", op.name, ".so -lm\n *\n",
             " * Then:  opperf run --provider ./", op.name, ".so", ctx,
             "\n *        opperf gate --baseline ", arguments.declare ? "./earlier.so" : "native",
             " --candidate ./", op.name, ".so", ctx,
             "\n *\n * Your part is at the end, after a copy of opperf/plugin.h. */\n");
}

const OpDef& operator_for(const NewPluginArguments& arguments) {
  if (arguments.declare) {
    if (!bench::is_name(arguments.name)) fail(in_quotes(arguments.name), " is not a C identifier");
    bench::declare_operators(declaration_text(arguments.name));
  }
  try {
    const OpDef& op = bench::resolve_name(arguments.name, say);
    return op.forward != nullptr ? *op.forward : op;
  } catch (const Error& error) {
    fail(error.what(), " (--declare starts a new operator)");
  }
}

}  // namespace

int new_plugin_command(const NewPluginArguments& arguments) {
  if (arguments.header) {
    print(opperf_plugin_header);
    return kExitDone;
  }
  if (arguments.name.empty()) fail("new-plugin needs an operator's name, or --header");
  const OpDef& op = operator_for(arguments);
  const auto known = std::find_if(kRecipes.begin(), kRecipes.end(),
                                  [&](const Recipe& recipe) { return recipe.op == op.name; });
  const Recipe* recipe = known != kRecipes.end() ? &*known : nullptr;
  if (arguments.declare) recipe = &kDeclaredRecipe;
  if (arguments.cuda && recipe == nullptr && !op.on_gpu)
    say(cat(op.name, " has no built-in GPU kernel to start from: on a GPU it is unsupported ",
            "until you write one"));
  print(cat(introduction(op, arguments), "#include <math.h>\n\n", opperf_plugin_header, "\n",
            trim(comment(cat(op.name, ": ", op.help))), "\n\n",
            arguments.declare ? declaration_function(declaration_text(op.name)) : "",
            function_text(op, recipe, false, arguments.cuda),
            op.has_gradient() ? "\n" + function_text(op, recipe, true, arguments.cuda) : ""));
  return kExitDone;
}

}  // namespace opperf::tools
