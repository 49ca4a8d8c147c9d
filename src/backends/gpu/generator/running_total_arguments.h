// The work, if the totals run along one axis of dense operands.
typedef struct {
  int lanes, length, inner;
  int team_shift;  // 2 to this power of a group's threads share a lane.
} lane_plan;

// The axis may be known only on the device, so there is a plan for each.
typedef struct {
  int step, rank, axis_size;
  int is_product, is_exclusive, is_reversed;
  lane_plan plans[8];
} running_total_arguments;
