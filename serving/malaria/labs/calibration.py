"""A calibration is what a lab changes in a diagnosis: its own error rates, and any fit that rescores the suspects."""

import numpy as np
import scipy
from pydantic import BaseModel

from curvelens.serving.malaria.diagnosis import Basis
from curvelens.serving.malaria.fields.features import CellFeatures
from curvelens.serving.malaria.labs.machine import KernelMachine, log_odds
from curvelens.serving.malaria.labs.results import Validation
from curvelens.serving.malaria.results import FieldReading


class Calibration(BaseModel):
    """The default is that of no lab, and changes nothing."""

    false_alarm_rate: float | None = None
    sensitivity: float | None = None
    validation: Validation | None = None
    machine: KernelMachine | None = None

    def applied_to(self, basis: Basis) -> Basis:
        rates = {"lab_false_alarm_rate": self.false_alarm_rate, "lab_sensitivity": self.sensitivity}
        return basis.model_copy(update=rates | {"lab_fitted": self.machine is not None})

    def scores(self, field: FieldReading, features: CellFeatures | None) -> dict[int, float]:
        """Give the fit's probability for each suspect of a field, by the cell's index."""
        if not (self.machine and features):
            return {}
        places = features.places.tolist()
        own = log_odds(np.array([field.cells[place].probability for place in places]))
        fitted = scipy.special.expit(own + self.machine.shifts(features.embeddings))
        # Significant digits and not decimals, which would lose the ranking near 0.
        return {place: float(f"{each:.7g}") for place, each in zip(places, fitted.tolist(), strict=True)}
