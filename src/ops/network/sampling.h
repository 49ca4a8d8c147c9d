
// Whole numbers are taken from coordinates, so those are rounded as the tensor's type would be.
static inline double in_precision(const tensor *like, double x) {
  return like->dtype == INGOT_FLOAT64 ? x : (float)x;
}
