# Rake each imputation with `survey`, and pool. Usage: Rscript raked.R LONG.csv
suppressMessages(library(survey))
d <- read.csv(commandArgs(trailingOnly = TRUE)[1], na.strings = "", stringsAsFactors = TRUE)
d$band <- cut(d$age, c(0, 39, 59, Inf), c("a", "b", "c"))
d$pays <- as.numeric(d$brand %in% c("a", "b"))
d$pays[is.na(d$brand)] <- NA
margins <- list(
  data.frame(sex = c("f", "m"), Freq = c(5200, 4800)),
  data.frame(band = c("a", "b", "c"), Freq = c(4500, 3000, 2500))
)
plain <- lapply(split(d, d$imputation), function(copy) {
  svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = copy)
})
raked <- lapply(plain, rake, list(~sex, ~band), margins, list(maxit = 1000, epsilon = 1e-12))
capped <- lapply(plain, function(design) {
  design$prob <- design$prob * sum(weights(design)) / 10000  # Or the bounds are rescaled too.
  calibrate(design, ~ sex + band, c(10000, 4800, 3000, 2500), calfun = "raking", epsilon = 1e-12,
            bounds = c(0, 1.7 * 10000 / nrow(design)), bounds.const = TRUE, maxit = 1000)
})
write.csv(sapply(list(raked = raked, capped = capped), function(own) unlist(lapply(own, weights))),
          "weights.csv", row.names = FALSE)

pooled <- function(name, estimate) {
  own <- mitools::MIcombine(lapply(raked, estimate))
  data.frame(name, estimate = unname(coef(own)), standard_error = unname(sqrt(diag(vcov(own)))))
}
# The linearised difference between two domains' means, which allows for their shared clusters.
difference <- function(design, question, by) {
  y <- model.matrix(reformulate(question, intercept = FALSE), model.frame(reformulate(question), design$variables, na.action = na.pass))
  has <- !is.na(y[, 1])
  y[!has, ] <- 0
  first <- has & design$variables[[by]] == levels(design$variables[[by]])[1]
  second <- has & design$variables[[by]] == levels(design$variables[[by]])[2]
  sums <- svytotal(cbind(a = y[, 1] * first, n = first, b = y[, 1] * second, m = second), design)
  svycontrast(sums, quote(a / n - b / m))
}
rows <- list()
for (question in c("income", "smokes", "brand", "pays")) {
  asked <- reformulate(question)
  rows <- c(rows, list(
    pooled(paste(question, "Total"), function(own) svymean(asked, own, na.rm = TRUE)),
    pooled(paste(question, "sum"), function(own) svytotal(asked, own, na.rm = TRUE)),
    pooled(paste(question, "f"), function(own) svymean(asked, subset(own, sex == "f"), na.rm = TRUE)),
    pooled(paste(question, "40-59"), function(own) svymean(asked, subset(own, band == "b"), na.rm = TRUE)),
    pooled(paste(question, "f m"), function(own) difference(own, question, "sex")),
    pooled(paste(question, "18-39 40-59"), function(own) difference(own, question, "band"))
  ))
}
write.csv(do.call(rbind, rows), "r.csv", row.names = FALSE)
