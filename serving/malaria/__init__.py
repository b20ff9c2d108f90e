"""Reading thin blood smears for malaria: from photos of fields to a reviewed slide and its report."""
