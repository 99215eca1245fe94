id: renyiflow_scaler
label: Unit-Variance Scaler
category: '[renyiflow]'
flags: [python]

parameters:
- id: type
  label: Type
  dtype: enum
  options: [complex, float]
  option_attributes:
    iq: ['True', 'False']
  hide: part
- id: forgetting
  label: Forgetting
  dtype: real
  default: '0.002'
- id: vlen
  label: Channels
  dtype: int
  default: '1'
  hide: part

inputs:
- domain: stream
  dtype: ${ type }
  vlen: ${ vlen }

outputs:
- domain: stream
  dtype: ${ type }
  vlen: ${ vlen }

asserts:
- ${ 0 < forgetting <= 0.5 }

templates:
  imports: from renyiflow.gnuradio import hosting
  make: hosting.scaler(${type.iq}, ${vlen}, forgetting=${forgetting})

documentation: |-
  Zero mean and unit variance, over about the last 1/Forgetting samples.

file_format: 1
