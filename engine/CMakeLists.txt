opgate_add_layer(engine
  PUBLIC opgate_core opgate_comparator
  PRIVATE opgate_ensemble opgate_golden_loader)
