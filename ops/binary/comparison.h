// Comparisons and logic. They give 1 or 0 in the dtype of their inputs.
#pragma once

#include "ops/binary/forms.h"

namespace opperf::fn {

struct Equal : Binary {
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return indicator<T>(a == b);
  }
};

struct NotEqual : Binary {
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return indicator<T>(a != b);
  }
};

struct Greater : Binary {
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return indicator<T>(a > b);
  }
};

struct GreaterEqual : Binary {
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return indicator<T>(a >= b);
  }
};

struct Lesser : Binary {
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return indicator<T>(a < b);
  }
};

struct LesserEqual : Binary {
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return indicator<T>(a <= b);
  }
};

struct LogicalAnd : Binary {
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return indicator<T>(a != T(0) && b != T(0));
  }
};

struct LogicalOr : Binary {
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return indicator<T>(a != T(0) || b != T(0));
  }
};

struct LogicalXor : Binary {
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return indicator<T>((a != T(0)) != (b != T(0)));
  }
};

}  // namespace opperf::fn

namespace opperf {

/// Adds `broadcast_<name>`, `_<name>` and `_<name>_scalar`. MXNet's aliases are built from `title`.
template <class On, class F>
void add_predicate(const On& on, const std::string& name, const std::string& title,
                   const std::string& condition) {
  using Predicate = Forms<On, F>;
  const std::string help = "1 where " + condition + ", else 0.";
  std::string run_together = title;
  std::erase(run_together, '_');
  const Domain domain = Domain::ties();
  on.add(Predicate::broadcast("broadcast_" + name, help).familiar(name).domain(domain));
  on.add(Predicate::same_shape("_" + name, help).alias("_" + title).domain(domain));
  on.add(Predicate::scalar("_" + name + "_scalar", help)
             .alias("_" + run_together + "Scalar")
             .timed("scalar", {"1"})
             .domain(domain));
}

template <class On>
void declare_comparisons(const On& on) {
  add_predicate<On, fn::Equal>(on, "equal", "Equal", "the operands are equal");
  add_predicate<On, fn::NotEqual>(on, "not_equal", "Not_Equal", "the operands differ");
  add_predicate<On, fn::Greater>(on, "greater", "Greater", "the first operand is greater");
  add_predicate<On, fn::GreaterEqual>(on, "greater_equal", "Greater_Equal",
                                      "the first operand is greater or equal");
  add_predicate<On, fn::Lesser>(on, "lesser", "Lesser", "the first operand is less");
  add_predicate<On, fn::LesserEqual>(on, "lesser_equal", "Lesser_Equal",
                                     "the first operand is less or equal");
  add_predicate<On, fn::LogicalAnd>(on, "logical_and", "Logical_And", "neither operand is 0");
  add_predicate<On, fn::LogicalOr>(on, "logical_or", "Logical_Or", "either operand is not 0");
  add_predicate<On, fn::LogicalXor>(on, "logical_xor", "Logical_Xor", "exactly one operand is 0");
}

}  // namespace opperf
