#include "runtime/operator.h"

#include "runtime/plan.h"

namespace opperf {

Op::Op(std::string name, std::string category, std::string help)
    : Op(std::move(name), std::move(category), std::move(help), {}) {}

Op::Op(std::string name, std::string category, std::string help, OpDef like)
    : def_(std::move(like)) {
  def_.aliases.clear();
  def_.familiar_names.clear();
  def_.sparse_forms.clear();
  def_.on_gpu = false;
  def_.name = std::move(name);
  def_.category = std::move(category);
  def_.help = std::move(help);
}

Op& Op::alias(std::string name) {
  def_.aliases.push_back(std::move(name));
  return *this;
}

Op& Op::familiar(std::string name) {
  def_.familiar_names.push_back(std::move(name));
  return *this;
}

Op& Op::differs(std::string sentence) {
  def_.differences.push_back(std::move(sentence));
  return *this;
}

Op& Op::timed(std::string_view param, std::vector<std::string> values) {
  def_.params.at(param).timed(std::move(values));
  return *this;
}

Op& Op::input(InputSpec input) {
  def_.inputs.push_back(std::move(input));
  return *this;
}

Op& Op::domain(Domain domain) {
  for (InputSpec& input : def_.inputs) input.domain = domain;
  return *this;
}

Op& Op::domain(size_t input, Domain domain) {
  def_.inputs.at(input).domain = domain;
  return *this;
}

Op& Op::outputs(std::vector<OutputSpec> outputs) {
  def_.outputs = std::move(outputs);
  return *this;
}

Op& Op::counted_by(std::string param) {
  def_.count_param = std::move(param);
  return *this;
}

Op& Op::output_per_input() {
  def_.output_per_input = true;
  return *this;
}

Op& Op::input_layout(std::function<std::vector<size_t>(const Params&)> layout) {
  def_.input_layout = std::move(layout);
  return *this;
}

Op& Op::output_count(std::function<size_t(const Params&)> count) {
  def_.output_count = std::move(count);
  return *this;
}

Op& Op::led_by(size_t input) {
  def_.leading_input = input;
  return *this;
}

Op& Op::dtype_param(std::string param) {
  def_.dtype_param = std::move(param);
  return *this;
}

Op& Op::holds_float8() {
  def_.holds_float8 = true;
  return *this;
}

Op& Op::dtypes(DTypeSet dtypes) {
  def_.dtypes = dtypes;
  return *this;
}

Op& Op::infer(std::function<void(Inference&)> infer) {
  def_.infer = std::move(infer);
  return *this;
}

Op& Op::kernel(Kernel kernel) {
  def_.kernel = std::move(kernel);
  return *this;
}

Op& Op::on_gpu() {
  def_.on_gpu = true;
  return *this;
}

Op& Op::in_place() {
  def_.in_place = true;
  return *this;
}

Op& Op::random() {
  def_.is_random = true;
  return *this;
}

Op& Op::gradient(Gradient gradient) {
  def_.gradient = std::move(gradient);
  return *this;
}

Op& Op::shape_class(std::string name) {
  def_.shape_class = std::move(name);
  return *this;
}

Op& Op::flops(FlopCount count) {
  def_.flops = std::move(count);
  return *this;
}

Op& Op::picks_from(size_t input) {
  def_.inputs.at(input).elements_read = [](const Plan& plan) { return plan.out[0].size(); };
  return *this;
}

Op& Op::accuracy(Accuracy forward) {
  def_.accuracy = forward;
  return *this;
}

Op& Op::accuracy(Accuracy forward, Accuracy backward) {
  def_.accuracy = forward;
  def_.gradient.accuracy = backward;
  return *this;
}

Op& Op::terms(Kernel kernel) {
  def_.terms = std::move(kernel);
  return *this;
}

Op& Op::judge(Judge judge) {
  def_.judge = std::move(judge);
  return *this;
}

Op& Op::batched(Positions inputs) {
  def_.batched = [inputs](const Plan&) { return inputs; };
  return *this;
}

Op& Op::batched_if(std::function<Positions(const Plan&)> inputs) {
  def_.batched = std::move(inputs);
  return *this;
}

FlopCount flops_per_output(double count) {
  return [count](const Plan& plan) { return count * static_cast<double>(plan.out[0].size()); };
}

FlopCount flops_per_input(double count) {
  return [count](const Plan& plan) { return count * static_cast<double>(plan.in[0].size()); };
}

}  // namespace opperf
