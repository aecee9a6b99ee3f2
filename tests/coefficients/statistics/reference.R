# Prints the values that test_statistics.py expects. Run from this folder: Rscript reference.R
suppressMessages({library(pROC); library(rms); library(sandwich); library(epitools)})
options(digits = 10)
all <- read.csv("synthetic_patients.csv")
one <- all[!duplicated(all$patient), ]
curve <- function(score) roc(one$died, score, levels = c(0, 1), direction = "<")
show <- function(name, value) cat(name, format(unname(value)), "\n")

show("auroc risk", ci.auc(curve(one$risk))[c(2, 1, 3)])
show("auroc points", ci.auc(curve(one$points))[c(2, 1, 3)])
test <- roc.test(curve(one$risk), curve(one$points), paired = TRUE)
show("delong p, interval", c(test$p.value, test$conf.int))
show("brier, intercept, slope", val.prob(one$risk, one$died, pl = FALSE)[c("Brier", "Intercept", "Slope")])

exact <- glm.control(epsilon = 1e-14)
wald <- function(fit, variance, term) coef(fit)[term] + c(0, -1, 1) * qnorm(0.975) * sqrt(variance[term, term])
for (rows in list(one, all)) {
  variance <- if (nrow(rows) == nrow(one)) vcov else function(fit) vcovCL(fit, rows$patient, type = "HC1")
  line <- glm(died ~ qlogis(risk), binomial, rows, control = exact)
  level <- glm(died ~ 1, binomial, rows, offset = qlogis(risk), control = exact)
  show("slope", wald(line, variance(line), 2))
  show("intercept", wald(level, variance(level), 1))
}
show("smr", unlist(pois.exact(sum(one$died), sum(one$risk))[c("rate", "lower", "upper")]))
ratio <- glm(died ~ 1, poisson, all, offset = log(risk), control = exact)
show("smr of all rows", exp(wald(ratio, vcovCL(ratio, all$patient), 1)))
squares <- lm(I((risk - died)^2) ~ 1, all)
show("brier of all rows", wald(squares, vcovCL(squares, all$patient), 1))
show("wilson", prop.test(sum(one$died), nrow(one), correct = FALSE)$conf.int)

for (group in list(cut(one$risk, quantile(one$risk, 0:10 / 10), include.lowest = TRUE),
                   cut(one$risk, c(0, 0.01, 0.05, 0.15, 0.3, 1), right = FALSE))) {
  observed <- xtabs(cbind(died, 1 - died) ~ group, one)
  expected <- xtabs(cbind(risk, 1 - risk) ~ group, one)
  statistic <- sum((observed - expected)^2 / expected)
  show("hosmer-lemeshow", c(statistic, pchisq(statistic, nlevels(group) - c(0, 2), lower.tail = FALSE)))
}
show("mann-whitney", wilcox.test(points ~ died, one, exact = FALSE)$p.value)
show("chi-square", chisq.test(one$points > 7, one$died)$p.value)
show("fisher", fisher.test(one$points > 11, one$died)$p.value)

set.seed(1)
fit <- lrm(died ~ points + noise1 + noise2 + noise3 + noise4, one, x = TRUE, y = TRUE)
show("apparent auroc, optimism", validate(fit, B = 4000)["Dxy", c("index.orig", "optimism")] / 2 + c(0.5, 0))
