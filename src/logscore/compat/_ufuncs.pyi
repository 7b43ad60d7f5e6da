import numpy as np

entr: np.ufunc
rel_entr: np.ufunc
kl_div: np.ufunc
