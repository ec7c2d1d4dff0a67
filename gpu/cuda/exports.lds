{
  global: ParashardOpenCuda;
  local: *;
};
