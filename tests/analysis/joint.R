# A joint test by mice, and a difference between groups by survey, for a file in mice's layout.
paths <- commandArgs(TRUE)
long <- read.csv(paths[1], check.names = FALSE, na.strings = "", stringsAsFactors = TRUE)
copies <- split(long[long$.imp > 0, ], long$.imp[long$.imp > 0])
fits <- function(formula) mice::as.mira(lapply(copies, function(copy) lm(formula, copy)))
test <- mice::D1(fits(income ~ age + sex), fits(income ~ 1))$result
by_design <- lapply(copies, function(copy) {
  design <- survey::svydesign(~psu, strata = ~stratum, weights = ~w, data = copy, nest = TRUE)
  survey::svyglm(income ~ sex, design)
})
difference <- mitools::MIcombine(by_design)
figures <- c(test, coef(difference)[2], sqrt(vcov(difference)[2, 2]))
write(format(figures, digits = 15), paths[2])
