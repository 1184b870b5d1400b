"""Choice sets whose candidates a compiled loop visits, without a row of features for each."""
