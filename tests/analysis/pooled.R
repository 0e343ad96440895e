# What R makes of a file in mice's layout. Usage: Rscript pooled.R LONG.csv OUT.csv
arguments <- commandArgs(trailingOnly = TRUE)
d <- read.csv(arguments[1], na.strings = "", stringsAsFactors = TRUE)
found <- function(name, estimate, variance, freedom = NA) {
  data.frame(name, estimate = unname(estimate), standard_error = unname(sqrt(variance)), freedom)
}

fit <- mice::pool(with(mice::as.mids(d), lm(income ~ age + sex)))$pooled
rows <- list(found("regression", fit$estimate, fit$t, fit$df))

copies <- mitools::imputationList(split(d[d$.imp > 0, ], d$.imp[d$.imp > 0]))
designs <- list(
  plain = survey::svydesign(~1, weights = ~ I(0 * w + 1), data = copies),
  weights = survey::svydesign(~1, weights = ~w, data = copies),
  strata = survey::svydesign(~1, strata = ~stratum, weights = ~w, data = copies),
  psus = survey::svydesign(~psu, weights = ~w, data = copies),
  all = survey::svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = copies)
)
for (name in names(designs)) {
  for (question in c("income", "smokes", "brand")) {
    for (group in c("", levels(d$smokes))) {
      if (question == "smokes" && group != "") next
      each <- lapply(designs[[name]]$designs, function(design) {
        domain <- if (group == "") design else subset(design, smokes == group)
        survey::svymean(reformulate(question), domain, na.rm = TRUE)
      })
      pooled <- mitools::MIcombine(each)
      if (all(is.finite(coef(pooled))) && any(coef(pooled) != 0)) {
        rows <- c(rows, list(found(paste(name, question, group), coef(pooled), diag(vcov(pooled)))))
      }
    }
  }
}
write.csv(do.call(rbind, rows), arguments[2], row.names = FALSE, na = "")
