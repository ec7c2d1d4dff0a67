"""GPU passes, whose rows stay on the trainers' devices."""
