// The one definition of each optimizer rule, for a weight `w` and its gradient `g`.
//
// V is a float or a vector of floats. The includer provides its arithmetic operators, and
// Splat<V>(float), Sqrt, Abs, Max, CopySign and IfThenElse. This file has no include guard because
// each instruction set compiles it anew, in a namespace of its own.

template <typename V>
PS_HOST_DEVICE inline V WithWeightDecay(const RuleConstants& c, V w, V g) {
  return g + Splat<V>(c.weight_decay) * w;
}

template <typename V>
PS_HOST_DEVICE inline void SgdRule(float rate, V g, V& w) {
  w = w - Splat<V>(rate) * g;
}

// State: the sum of squared gradients.
template <typename V>
PS_HOST_DEVICE inline void AdagradRule(const RuleConstants& c, V g, V& w, V& squares) {
  squares = squares + g * g;
  w = w - Splat<V>(c.lr) * (g / (Sqrt(squares) + Splat<V>(c.eps)));
}

// State: one sum for the row, of its mean squared gradients. Once this step's has been added,
// the row takes an SGD step at this rate.
template <typename V>
PS_HOST_DEVICE inline V RowwiseAdagradRate(const RuleConstants& c, V squares) {
  return Splat<V>(c.lr) / (Sqrt(squares) + Splat<V>(c.eps));
}

// State: the running mean of gradients, that of their squares, and the row's step count.
template <typename V>
PS_HOST_DEVICE inline void AdamRule(const RuleConstants& c, const AdamStep& step, V g, V& w,
                                    V& mean, V& squares) {
  mean = mean + (g - mean) * Splat<V>(c.beta1_complement);
  squares = squares * Splat<V>(c.beta2) + g * g * Splat<V>(c.beta2_complement);
  const V scale = Sqrt(squares) / Splat<V>(step.root_correction) + Splat<V>(c.eps);
  w = w * Splat<V>(c.decay_factor) - Splat<V>(step.step_size) * (mean / scale);
}

// FTRL-Proximal (McMahan et al., 2013). State: the paper's n, then its z.
template <typename V>
PS_HOST_DEVICE inline void FtrlRule(const RuleConstants& c, V g, V& w, V& n, V& z) {
  const V lr = Splat<V>(c.lr);
  const V old_root = Sqrt(n);
  const V zero = Splat<V>(0);
  // The paper starts from w = 0. For any other first value, z starts as that which gives it back.
  const V z_of_w =
      w * ((Splat<V>(c.beta) + old_root) / lr + Splat<V>(c.l2)) + CopySign(Splat<V>(c.l1), w);
  z = IfThenElse(z == zero, IfThenElse(w == zero, zero, zero - z_of_w), z);
  n = n + g * g;
  const V root = Sqrt(n);
  z = z + g - (root - old_root) / lr * w;
  const V shrunk = CopySign(Max(Abs(z) - Splat<V>(c.l1), zero), z);
  w = (zero - shrunk) / ((Splat<V>(c.beta) + root) / lr + Splat<V>(c.l2));
}

// PaddlePaddle's two Adagrads take an SGD step at this rate, and only then add to `squares`.
// State of the standard one: the sum of squared gradients. Of the other: that sum for the first
// weight, and one for the rest of the row, of its mean squared gradients.
template <typename V>
PS_HOST_DEVICE inline V PaddleAdagradRate(const RuleConstants& c, V squares) {
  const V initial = Splat<V>(c.initial_accumulator);
  return Splat<V>(c.lr) * Sqrt(initial / (initial + squares));
}

template <typename V>
PS_HOST_DEVICE inline void PaddleStdAdagradRule(const RuleConstants& c, V g, V& w, V& squares) {
  w = w - PaddleAdagradRate(c, squares) * g;
  squares = squares + g * g;
}
