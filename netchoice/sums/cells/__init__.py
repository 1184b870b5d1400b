"""Choice sets as cells, spells and corrections."""
