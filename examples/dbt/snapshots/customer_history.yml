snapshots:
  - name: customer_history
    relation: ref('customers')
    config: { unique_key: id, strategy: check, check_cols: [name, country] }
