# Run by network_peers.py, as: network_peers.R FOLDER REPEATS PEER...
# For each FOLDER/x*.csv and each peer, write a row of the CPU seconds of one fit, the chosen weights, and a
# ranking of the edges along the path.
arguments <- commandArgs(TRUE)
folder <- arguments[1]
repeats <- as.integer(arguments[2])
wanted <- arguments[-(1:2)]
for (name in union("huge", wanted)) suppressMessages(library(name, character.only = TRUE))

peers <- list(
  huge = function(x) {
    path <- huge(huge.npn(x, verbose = FALSE), method = "glasso", verbose = FALSE)
    list(chosen = huge.select(path, criterion = "ebic", verbose = FALSE)$opt.icov, path = path$icov)
  },
  qgraph = function(x) {
    correlation <- cor(huge.npn(x, verbose = FALSE))
    fit <- suppressWarnings(EBICglasso(correlation, nrow(x), returnAllResults = TRUE, verbose = FALSE))
    list(chosen = fit$optwi, path = rev(asplit(fit$results$wi, 3)))
  }
)

entry_order <- function(path) {
  last <- abs(as.matrix(path[[length(path)]]))
  Reduce(`+`, lapply(path, function(fit) as.matrix(fit) != 0)) + last / (1 + max(last))
}

for (file in list.files(folder, "^x.*csv$")) {
  x <- as.matrix(read.csv(file.path(folder, file), header = FALSE))
  for (name in wanted) {
    fit <- peers[[name]](x)
    seconds <- sum(system.time(for (i in seq_len(repeats)) peers[[name]](x))[1:2]) / repeats
    rows <- rbind(seconds, cov2cor(as.matrix(fit$chosen)), entry_order(fit$path))
    write.table(rows, file.path(folder, paste0(name, "_", file)), sep = ",", row.names = FALSE, col.names = FALSE)
  }
}
