models:
  - name: revenue
    description: Paid orders by country, at most a minute old.
    columns:
      - name: country
        description: As in ISO 3166.
        data_tests: [unique, not_null]
  - name: paid_orders
    description: Orders whose money has arrived.
    columns:
      - name: customer_id
        description: Who ordered.
        data_tests:
          - relationships:
              arguments: { to: "ref('customers')", field: id }
