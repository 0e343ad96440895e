# Usage: Rscript tables.R FOLDER
# Writes eight complete tables for analyses.py, from the R package AER.
# In each, the first question decides the gaps. Columns that repeat or name a row are left out.
tables <- list(
  CPS1985 = c("age", "experience"),
  CASchools = c("income", "district", "school", "county"),
  HousePrices = "lotsize",
  CreditCard = c("age", "share"),
  HMDA = c("lvrat", "chist", "mhist"),
  DoctorVisits = "age",
  CollegeDistance = "score",
  Medicaid1986 = "age"
)
folder <- file.path(commandArgs(TRUE)[1], "cases")
dir.create(folder, recursive = TRUE, showWarnings = FALSE)
set.seed(1)
for (name in names(tables)) {
  data(list = name, package = "AER")
  whole <- na.omit(get(name))
  columns <- c(tables[[name]][1], setdiff(names(whole), tables[[name]]))
  kept <- head(whole[sample(nrow(whole)), columns], 1500)
  kept[] <- lapply(kept, function(column) if (is.numeric(column)) round(column, 4) else trimws(column))
  path <- file.path(folder, paste0(name, ".truth.csv"))
  write.csv(cbind(id = paste0("r", seq_len(nrow(kept))), kept), path, row.names = FALSE)
}
