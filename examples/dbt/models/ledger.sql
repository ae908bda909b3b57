{{ config(materialized='incremental', unique_key='id') }}

select id, net, day from {{ ref('paid_orders') }}
{% if is_incremental() %}
where day >= (select max(day) from {{ this }})
{% endif %}
