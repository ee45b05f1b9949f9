"""The cascaded bidirectional HMM. Begin with `cbhmm`, whose methods lead to all the rest.

cbhmm       the public class
layer       what a model is made of, and its checks
results     what its methods return
circuit     gated layers as one graph, which every gated algorithm walks
inference/  filters, smoothers and best paths
training    EM
projection  synchronous layers from gated ones
speech/     the layers of speech, from phones, pronunciations and what may be said
storage     layers as the arrays of a file
matrices    small sums and products that all of these use
"""
