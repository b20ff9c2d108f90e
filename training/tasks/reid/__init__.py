"""Person re-identification: trains an encoder of person crops, and evaluates its rankings across cameras."""
