id: renyiflow_gate
label: Signal Gate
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
- id: rate
  label: Sample Rate
  dtype: real
  default: samp_rate
- id: frequency
  label: Centre Frequency
  dtype: real
  default: '0'
- id: false_alarms
  label: False Alarms a Sample
  dtype: real
  default: '1e-9'
  hide: part
- id: margin
  label: Margin (Samples)
  dtype: int
  default: '0'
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
- domain: message
  id: events
  optional: true

templates:
  imports: from renyiflow.gnuradio import hosting
  make: hosting.gate(${type.iq}, ${vlen}, ${rate}, ${frequency}, ${margin}, false_alarms=${false_alarms})

documentation: |-
  A Signal Monitor that also passes the samples of each signal, and drops the rest. They come out
  two seconds late, so that each signal is whole. A tag named index gives the place of each stretch.

file_format: 1
