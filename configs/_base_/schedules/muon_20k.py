# The Muon optimizer. docs/accuracy.md compares it with the alternatives.
_base_ = ['./adamw_20k.py']

optimizer = dict(type='MuonAdamW')
optim_wrapper = dict(optimizer=optimizer)
