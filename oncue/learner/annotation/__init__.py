"""`oncue annotate`: windows by rule or by oracle, their audit, and their review by a person."""
