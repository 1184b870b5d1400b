# Simulates clogit_table.csv, and writes what survival::clogit makes of it to clogit_fits.csv.
# Run it in this folder: Rscript clogit.R
library(survival)
set.seed(1)

modes <- c("air", "bike", "bus", "car", "rail", "walk")
one_choice <- function(choice) {
  mode <- sort(sample(modes, sample(2:6, 1)))
  person <- (choice - 1) %% 25 + 1
  rows <- data.frame(
    choice, person, week = sample(12, 1), income = 20 + 3 * person, mode,
    cost = round(rlnorm(length(mode), 0, 0.6), 2),
    comfort = round(rnorm(length(mode)), 2),
    exposure = round(rnorm(length(mode), 0, 0.5), 2)
  )
  # Tastes differ by person and by week, so that clustering matters.
  taste <- 0.7 + sin(person) + cos(rows$week)
  utility <- -0.8 * rows$cost + taste * rows$comfort + 0.5 * (mode == "car") + rows$exposure
  rows$chosen <- as.integer(seq_along(mode) == sample(length(mode), 1, prob = exp(utility)))
  rows
}
write.csv(do.call(rbind, lapply(1:200, one_choice)), "clogit_table.csv",
          row.names = FALSE, quote = FALSE)

table <- read.csv("clogit_table.csv")
terms <- "chosen ~ cost + comfort + mode + strata(choice)"
additions <- c(plain = "", offset = "+ offset(exposure)",
               robust = "+ cluster(choice)", clustered = "+ cluster(person)")
fits <- lapply(names(additions), function(name) {
  # With one chosen row in each set, Breslow's likelihood is the exact one; it allows a sandwich.
  fit <- clogit(as.formula(paste(terms, additions[name])), table, method = "breslow",
                control = coxph.control(eps = 1e-11))
  data.frame(fit = name, term = names(coef(fit)), coef = coef(fit), se = sqrt(diag(vcov(fit))),
             llnull = fit$loglik[1], llf = fit$loglik[2], aic = AIC(fit), bic = BIC(fit))
})
write.csv(do.call(rbind, fits), "clogit_fits.csv", row.names = FALSE, quote = FALSE)
