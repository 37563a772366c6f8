# The paper's recipe: the Zubov residual on the Log chart
kind: paper
