# Usage: Rscript mice.R METHOD IMPUTATIONS INPUT OUTPUT [INPUT OUTPUT ...]
# Writes each input's imputations in jaccal's long layout, and prints the seconds that mice took.
suppressMessages(library(mice))
arguments <- commandArgs(TRUE)
method <- if (arguments[1] == "default") NULL else arguments[1]
files <- matrix(arguments[-(1:2)], ncol = 2, byrow = TRUE)
for (i in seq_len(nrow(files))) {
  given <- read.csv(files[i, 1], na.strings = "", stringsAsFactors = TRUE)
  seconds <- system.time(suppressWarnings(
    found <- mice(given[names(given) != "id"], m = as.integer(arguments[2]), method = method,
                  printFlag = FALSE, seed = 1)
  ))[["elapsed"]]
  long <- complete(found, "long")
  long$imputation <- long$.imp
  long$id <- given$id
  write.csv(long[c(names(given), "imputation")], files[i, 2], row.names = FALSE, na = "")
  cat(seconds, "\n")
}
