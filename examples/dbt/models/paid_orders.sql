{{ config(materialized='view') }}

select id, customer_id, net::number(9, 2) as net, ordered_at::date as day
from {{ ref('orders') }}
where paid
