// Where each lane starts in a tensor, and where its elements lie from there.
typedef struct {
  places starts, elements;
} lane_places;

// 2^team_bits threads share a lane, and a group has several lanes.
typedef struct {
  int vectors;
  int lanes, count, team_bits;
  int lanes_adjoin;  // Then neighbouring threads are in different lanes.
  lane_places x, y, scale, bias;
  places statistics;
  int has_bias, has_mean, has_inverse;
  float epsilon;
} lanes_arguments;
