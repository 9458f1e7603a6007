// For stream.py: a host that feeds a model in blocks, and the peer, which is Eigen with sizes fixed at compile time.
#include <cstddef>

// With `weights`, the model starts afresh.
#define HOST(name, ...) \
  extern "C" void name(const float* x, float* y, size_t n, size_t block, const float* weights) { \
    static __VA_ARGS__ model; \
    if (weights) model.set_weights(weights, model.weight_count), model.reset(); \
    for (size_t t = 0; t < n; t += block) model.process(x + t * model.inputs, y + t * model.outputs, block); \
  }

#if __has_include(<Eigen/Core>)
#include <Eigen/Core>
#include <tuple>

template <int Rows, int Columns = 1> using Matrix = Eigen::Matrix<float, Rows, Columns>;
template <int Size> using Array = Eigen::Array<float, Size, 1>;

template <int Rows, int Columns = 1> Matrix<Rows, Columns> take(const float*& flat) {
  const Eigen::Map<const Matrix<Columns, Rows>> transposed(flat);
  flat += Rows * Columns;
  return transposed.transpose();
}

template <class Sums> auto logistic(const Sums& sums) { return ((-sums.array()).exp() + 1).inverse(); }

template <int In, int Out> struct Dense {
  static constexpr int inputs = In, outputs = Out;
  Matrix<Out, In> weight;
  Matrix<Out> bias, y;
  void read(const float*& flat) { weight = take<Out, In>(flat), bias = take<Out>(flat); }
  void reset() {}
  const float* operator()(const float* x) { return (y = bias + weight.lazyProduct(Matrix<In>::Map(x))).data(); }
};

template <int In, int Out> struct Tanh : Dense<In, Out> {
  const float* operator()(const float* x) {
    Dense<In, Out>::operator()(x);
    return (this->y = this->y.array().tanh()).data();
  }
};

// One product a step, of the weights side by side and the input, the state and a 1 stacked.
template <int In, int Units> struct Lstm {
  static constexpr int inputs = In, outputs = Units;
  static constexpr int input_at = In == 1 ? Units : 0, state_at = In == 1 ? 0 : In;  // the faster order for each
  Matrix<4 * Units, Units + In + 1> weight;
  Matrix<Units + In + 1> stacked;
  Matrix<4 * Units> sums;
  Array<Units> cell;
  void read(const float*& flat) {
    weight.middleCols(input_at, In) = take<4 * Units, In>(flat);
    weight.middleCols(state_at, Units) = take<4 * Units, Units>(flat);
    weight.rightCols(1) = take<4 * Units>(flat), weight.rightCols(1) += take<4 * Units>(flat);
    weight.middleRows(2 * Units, Units).swap(weight.bottomRows(Units));  // the three sigmoids together
  }
  void reset() { stacked.setUnit(Units + In), cell.setZero(); }
  const float* operator()(const float* x) {
    stacked.template segment<In>(input_at) = Matrix<In>::Map(x);
    sums.noalias() = weight * stacked;
    const Array<3 * Units> gates = logistic(sums.template head<3 * Units>());
    cell = gates.template segment<Units>(Units) * cell +
           gates.template head<Units>() * sums.template tail<Units>().array().tanh();
    stacked.template segment<Units>(state_at) = gates.template tail<Units>() * cell.tanh();
    return stacked.data() + state_at;
  }
};

template <int In, int Units> struct Gru {
  static constexpr int inputs = In, outputs = Units;
  Dense<In, 3 * Units> given;
  Dense<Units, 3 * Units> recalled;
  Array<Units> state;
  void read(const float*& flat) {
    given.weight = take<3 * Units, In>(flat), recalled.weight = take<3 * Units, Units>(flat);
    given.bias = take<3 * Units>(flat), recalled.bias = take<3 * Units>(flat);
  }
  void reset() { state.setZero(); }
  const float* operator()(const float* x) {
    given(x), recalled(state.data());
    const Array<2 * Units> gates = logistic((given.y + recalled.y).template head<2 * Units>());
    const Array<Units> sum = given.y.template tail<Units>().array() +
                             gates.template head<Units>() * recalled.y.template tail<Units>().array();
    const Array<Units> candidate = sum.tanh();
    state = candidate + gates.template tail<Units>() * (state - candidate);
    return state.data();
  }
};

template <class... Layers> struct Stack {
  static constexpr int sizes[][2] = {{Layers::inputs, Layers::outputs}...};
  static constexpr int inputs = sizes[0][0], outputs = sizes[sizeof...(Layers) - 1][1], weight_count = 0;
  std::tuple<Layers...> layers;
  void set_weights(const float* flat, size_t) { std::apply([&](auto&... each) { (each.read(flat), ...); }, layers); }
  void reset() { std::apply([](auto&... each) { (each.reset(), ...); }, layers); }
  __attribute__((flatten)) void process(const float* x, float* y, size_t n) {
    for (size_t t = 0; t < n; ++t) {
      const float* signal = x + t * inputs;
      std::apply([&](auto&... each) { ((signal = each(signal)), ...); }, layers);
      Matrix<outputs>::Map(y + t * outputs) = Matrix<outputs>::Map(signal);
    }
  }
};
#endif
