# Run by network_peers.py. For each FOLDER/x*.csv and peer, write a row of CPU seconds and then the weights.
suppressMessages({library(huge); library(qgraph)})
folder <- commandArgs(TRUE)[1]
peers <- list(
  huge = function(x) {
    path <- huge(huge.npn(x, verbose = FALSE), method = "glasso", verbose = FALSE)
    cov2cor(as.matrix(huge.select(path, criterion = "ebic", verbose = FALSE)$opt.icov))
  },
  qgraph = function(x) suppressWarnings(EBICglasso(cor(huge.npn(x, verbose = FALSE)), nrow(x), verbose = FALSE))
)
for (file in list.files(folder, "^x.*csv$")) {
  x <- as.matrix(read.csv(file.path(folder, file), header = FALSE))
  for (name in names(peers)) {
    seconds <- system.time(weights <- peers[[name]](x))
    out <- file.path(folder, paste0(name, "_", file))
    write.table(rbind(sum(seconds[1:2]), weights), out, sep = ",", row.names = FALSE, col.names = FALSE)
  }
}
